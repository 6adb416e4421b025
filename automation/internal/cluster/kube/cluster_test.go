package kube

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	clienttesting "k8s.io/client-go/testing"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
	"github.com/fluxfleet/fluxfleet/internal/environ"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// newFakeCluster returns a cluster on client-go's fake dynamic client, which is a stand-in for an API server.
// If failure is not nil, every request returns it.
func newFakeCluster(failure error, objects ...runtime.Object) *Cluster {
	fake := dynamicfake.NewSimpleDynamicClient(runtime.NewScheme(), objects...)
	fake.PrependReactor("*", "*", func(clienttesting.Action) (bool, runtime.Object, error) { return failure != nil, nil, failure })
	return &Cluster{Client: fake}
}

var errForbidden = apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no"))

func TestIdentifyReturnsTheUIDOfKubeSystem(t *testing.T) {
	system := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "Namespace", "metadata": map[string]any{"name": "kube-system", "uid": "1234"},
	}}
	id, err := newFakeCluster(nil, system).Identify(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "1234", id)

	id, err = newFakeCluster(errForbidden, system).Identify(t.Context())
	require.NoError(t, err)
	assert.Empty(t, id)

	_, err = newFakeCluster(apierrors.NewUnauthorized(""), system).Identify(t.Context())
	assert.ErrorContains(t, err, "sign in again")
}

func TestAStampKeepsOtherStatesOut(t *testing.T) {
	ctx := t.Context()
	k := newFakeCluster(nil)
	stamp := func() string {
		configMaps := k.Client.Resource(corev1.SchemeGroupVersion.WithResource("configmaps")).Namespace("kube-system")
		configMap, err := configMaps.Get(ctx, "fluxfleet-owner", metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return "none"
		}
		require.NoError(t, err)
		id, _, _ := unstructured.NestedString(configMap.Object, "data", "state")
		return id
	}

	for range 2 {
		require.NoError(t, k.Stamp(ctx, "first", false))
		assert.Equal(t, "first", stamp())
	}
	require.ErrorIs(t, k.Stamp(ctx, "second", false), cluster.ErrOtherState)
	assert.Equal(t, "first", stamp())

	require.NoError(t, k.Stamp(ctx, "second", true))
	assert.Equal(t, "second", stamp())

	for range 2 {
		require.NoError(t, k.Stamp(ctx, "", false))
		assert.Equal(t, "none", stamp())
	}
}

func TestStampIgnoresOnlyALackOfPermission(t *testing.T) {
	assert.NoError(t, newFakeCluster(errForbidden).Stamp(t.Context(), "id", false))
	outage := errors.New("connection refused")
	assert.ErrorIs(t, newFakeCluster(outage).Stamp(t.Context(), "id", false), outage)
}

// kubeconfig has no current context. No test connects to its servers.
const kubeconfig = `
apiVersion: v1
kind: Config
clusters:
- {name: dev, cluster: {server: "https://127.0.0.1:1"}}
- {name: prod, cluster: {server: "https://127.0.0.1:2"}}
contexts:
- {name: dev, context: {cluster: dev}}
- {name: prod, context: {cluster: prod, user: plugin}}
users:
- name: plugin
  user:
    exec: {apiVersion: client.authentication.k8s.io/v1, command: login, interactiveMode: Never, env: [{name: PROFILE, value: own}]}
`

func TestConnectReportsKubeconfigErrorsAsProblems(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	for want, from := range map[string]fleetstack.Kubeconfig{
		"kubeconfig: there is no file " + missing:                              {Path: missing},
		"kubeconfig: this cannot be read as a kubeconfig":                      {Text: "users: s3cret"},
		"has no current context, so context must be set; use one of dev, prod": {Text: kubeconfig},
		`context: the kubeconfig has no context "prd"; did you mean "prod"?`:   {Text: kubeconfig, Context: "prd"},
		"the kubeconfig cannot be used":                                        {Text: strings.Replace(kubeconfig, "cluster: dev}", "cluster: gone}", 1), Context: "dev"},
	} {
		_, err := NewKind(nil).Connect(new(stacks.Resolved), from)
		require.ErrorIs(t, err, problem.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "s3cret")
	}
}

func TestConnectUsesTheGivenEnvironment(t *testing.T) {
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(path, []byte(kubeconfig), 0o600))

	k, err := NewKind(environ.Vars{"KUBECONFIG": path, "PROFILE": "given"}).Connect(new(stacks.Resolved), fleetstack.Kubeconfig{Context: "prod"})
	require.NoError(t, err)
	assert.Equal(t, "https://127.0.0.1:2", k.config.Host)
	assert.Equal(t, []clientcmdapi.ExecEnvVar{
		{Name: "PROFILE", Value: "given"}, {Name: "KUBECONFIG", Value: path}, {Name: "PROFILE", Value: "own"},
	}, k.config.ExecProvider.Env, "the plugin's own variables come last")
}
