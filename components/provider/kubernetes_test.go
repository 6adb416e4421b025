package provider

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
)

func TestEachFormOfAKubeconfigGivesItsAPIServer(t *testing.T) {
	const kubeconfig = `
current-context: dev
contexts: [{name: dev, context: {cluster: dev}}, {name: admin, context: {cluster: same}}, {name: prod, context: {cluster: prod}}]
clusters:
  - {name: dev, cluster: {server: "https://proxy.example.com", tls-server-name: dev}}
  - {name: same, cluster: {server: "https://PROXY.example.com:443/", tls-server-name: dev}}
  - {name: prod, cluster: {server: "https://proxy.example.com", tls-server-name: prod}}
`
	file := filepath.Join(t.TempDir(), "config")
	require.NoError(t, os.WriteFile(file, []byte(kubeconfig), 0o600))
	t.Setenv("KUBECONFIG", file)
	serverOf := func(kubeconfig, context string) string {
		server, err := apiServer(kubeconfig, context)
		require.NoError(t, err)
		return server
	}

	dev := serverOf(kubeconfig, "")
	assert.Equal(t, dev, serverOf(file, "dev"))
	assert.Equal(t, dev, serverOf("missing"+string(filepath.ListSeparator)+file, ""))
	assert.Equal(t, dev, serverOf("", "admin"))
	assert.NotEqual(t, dev, serverOf("", "prod"))

	_, err := apiServer(file, "staging")
	assert.ErrorContains(t, err, `no context "staging"`)
	_, err = apiServer("users: hunter2\n", "")
	require.Error(t, err)
	assert.NotContains(t, err.Error(), "hunter2")
}

func TestReadingAKubeconfigWritesNoFile(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("KUBECONFIG", "")
	defer func(path string) { clientcmd.RecommendedHomeFile = path }(clientcmd.RecommendedHomeFile)
	clientcmd.RecommendedHomeFile = filepath.Join(home, "config")
	legacy := filepath.Join(home, ".kube", ".kubeconfig")
	require.NoError(t, os.Mkdir(filepath.Dir(legacy), 0o700))
	require.NoError(t, os.WriteFile(legacy, []byte("current-context: dev"), 0o600))

	_, err := loadKubeconfig("")
	require.NoError(t, err)
	assert.NoFileExists(t, clientcmd.RecommendedHomeFile)
}
