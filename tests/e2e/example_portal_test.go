package e2e

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/tests/lab/browser"
)

func TestTheExamplePortal(t *testing.T) {
	s := newSceneWithoutFlux(t, "dev")
	s.push("teams/shop/config.yaml", configMap("shop", "a: ${team}"))
	program := filepath.Join(t.TempDir(), "portal")
	built, err := exec.Command("go", "build", "-o", program, "../../examples/portal").CombinedOutput()
	require.NoError(t, err, "%s", built)
	context := strings.TrimSpace(s.kubectl("dev", "config current-context"))
	_, url, stop := s.daemon(program, "-repository", s.repo.URL, "-kubeconfig", "dev.kubeconfig", "-clusters", context, "-port", "0")

	tab := browser.Start(t)
	tab.Open(url)
	tab.Type("[name=team]", "shop\r")
	tab.WaitFor("+ ConfigMap default/shop")
	tab.Click("#approval button")
	tab.WaitFor("succeeded")
	assert.Equal(t, "shop", s.get("dev", "default/configmap/shop", ".data.a"))
	assert.NoError(t, stop())
}
