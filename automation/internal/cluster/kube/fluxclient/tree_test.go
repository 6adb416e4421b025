package fluxclient

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxfleet/fluxfleet/automation/internal/health"
)

// outline writes a tree with one line for each object.
func outline(objects []health.Object, indent string) string {
	var text strings.Builder
	for _, o := range objects {
		fmt.Fprintln(&text, strings.TrimRight(fmt.Sprintf("%s%s %s: %s %s", indent, o.Kind, o.Name, o.State, o.Problem), " "))
		text.WriteString(outline(o.Children, indent+"  "))
	}
	return text.String()
}

func TestTheTreeLeadsToTheFailingWorkload(t *testing.T) {
	c := newFakeCluster(t)
	c.want.WithTree = true
	c.set(web, "status.availableReplicas", int64(0))
	c.set(controller, "metadata.labels", fields{"app.kubernetes.io/version": "v2.9.5"})
	c.setConditions(nested, failed("HealthCheckFailed", "timeout"))
	c.setInventory(nested, web, apps, ref{"ConfigMap", "team", "settings"}) // a cycle, and an object without health
	report := c.checkOnce()
	assert.Equal(t, "v2.9.5", report.FluxVersion)
	assert.Equal(t, `Sync platform: not-ready
  GitRepository platform: ready
  Kustomization platform-apps: not-ready
    Kustomization nested: not-ready
      Deployment web: not-ready is not ready
  Kustomization platform-infra: ready
Controllers : ready
  Deployment kustomize-controller: ready
`, outline(report.Tree, ""))

	// A Kustomization that does not wait is healthy, and the tree still shows its workloads.
	c.set(nested, "spec.wait", false)
	c.setConditions(nested, ready)
	c.failRequests("list", "statefulsets", apierrors.NewForbidden(schema.GroupResource{}, "", nil))
	c.setInventory(nested, web, ref{"StatefulSet", "team", "db"})
	report = c.checkOnce()
	assert.Equal(t, health.Healthy, report.Verdict)
	assert.Contains(t, outline(report.Tree, ""), "Deployment web: not-ready is not ready\n      StatefulSet db: unknown could not be read")
}

func TestARevisionThatFluxHasNotAppliedIsNotRunning(t *testing.T) {
	c := newFakeCluster(t)
	c.set(apps, "status.lastAppliedRevision", oldRevision)
	c.setConditions(apps, failed("BuildFailed", ""))
	assert.Equal(t, map[string]string{"platform": health.HashOf(oldRevision)}, c.checkOnce().Running())

	c.setConditions(apps, failed("HealthCheckFailed", ""))
	assert.Equal(t, map[string]string{"platform": newCommit}, c.checkOnce().Running(), "Flux has applied a revision whose health check fails")
}
