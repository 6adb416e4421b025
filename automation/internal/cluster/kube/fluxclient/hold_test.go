package fluxclient

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	clienttesting "k8s.io/client-go/testing"

	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

var kustomizations = []ref{infra, apps, nested}

// newHeldCluster returns a cluster whose sync is on hold. Its Kustomizations have no finalizers, so Hold does not wait.
func newHeldCluster(t *testing.T) *fakeCluster {
	c := newFakeCluster(t)
	for _, r := range kustomizations {
		c.set(r, "metadata.finalizers", []any{})
	}
	require.NoError(t, c.Hold(t.Context(), 0, c.want.Syncs))
	return c
}

func (c *fakeCluster) assertAllSuspended(want bool) {
	c.t.Helper()
	for _, r := range kustomizations {
		assert.Equal(c.t, want, c.isSuspended(r), r.String())
	}
}

func (c *fakeCluster) liftHold() (stillHeld []string) {
	stillHeld, err := c.LiftHold(c.t.Context(), c.want)
	require.NoError(c.t, err)
	return stillHeld
}

func TestHoldWaitsForTheReconcilesInProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster(t)
		done := make(chan error, 1)
		go func() { done <- c.Hold(t.Context(), time.Hour, c.want.Syncs) }()
		synctest.Wait()
		c.assertAllSuspended(true)
		assert.Equal(t, "platform", c.get(nested).GetLabels()[fluxapi.HeldLabel])

		c.handleRequests(infra, apps)
		time.Sleep(time.Minute)
		synctest.Wait()
		assert.Empty(t, done, "the nested Kustomization is still being applied")

		c.handleRequests(nested)
		assert.NoError(t, <-done)
	})
}

func TestHoldRepeatsARequestThatAParentHasUndone(t *testing.T) {
	for name, annotations := range map[string]fields{
		"removed":              {},
		"reset to that in Git": {fluxapi.RequestedAtAnnotation: "long ago"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := newFakeCluster(t)
				c.set(nested, "status.lastHandledReconcileAt", "long ago")
				done := make(chan error, 1)
				go func() { done <- c.Hold(t.Context(), time.Hour, c.want.Syncs) }()
				synctest.Wait()

				c.set(nested, "metadata.annotations", annotations)
				c.handleRequests(infra, apps)
				time.Sleep(time.Minute)
				synctest.Wait()
				require.Empty(t, done, "the nested Kustomization is still being applied")

				// Later requests by others do not keep Hold waiting.
				c.set(nested, "metadata.annotations", fields{fluxapi.RequestedAtAnnotation: "later"})
				c.handleRequests(nested)
				assert.NoError(t, <-done)
			})
		})
	}
}

func TestLiftingTheLastHoldWaitsBrieflyForTheReconcile(t *testing.T) {
	reconciling := condition{conditionReconciling, "True", "Progressing", ""}
	const step = 100 * time.Millisecond
	for name, tc := range map[string]struct {
		// statuses are what Flux reports, one at each step.
		statuses [][]condition
		waits    time.Duration
	}{
		"a success":    {[][]condition{{reconciling}, {ready, reconciling}, {ready}}, 3 * step},
		"a failure":    {[][]condition{{reconciling}, {failed("BuildFailed", "")}}, 2 * step},
		"no end of it": {[][]condition{{reconciling}}, time.Second / 2},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := newHeldCluster(t)
				events := watch.NewRaceFreeFake()
				c.fake.PrependWatchReactor("kustomizations", clienttesting.DefaultWatchReactor(events, nil))
				for i, conditions := range tc.statuses {
					c.setConditions(apps, conditions...)
					reported := c.get(apps)
					time.AfterFunc(time.Duration(i+1)*step, func() { events.Modify(reported) })
				}
				c.setConditions(apps, ready)

				start := time.Now()
				assert.Empty(t, c.liftHold())
				assert.Equal(t, tc.waits, time.Since(start))
				assert.True(t, events.IsStopped())
			})
		})
	}
}

func TestARequestThatAHoldReplacedIsNotAwaitedAfterIt(t *testing.T) {
	c := newFakeCluster(t)
	c.set(nested, "metadata.finalizers", []any{})
	c.want.AllowWrites = true
	c.want.ValuesChanged = true
	check := c.HealthCheck(c.want)
	require.Contains(t, check(t.Context()).Message, "has not reconciled with the new values yet")

	held := c.suspendable(nested, c.get(nested).GetUID())
	require.NoError(t, held.Hold(t.Context(), "other", "later"))
	c.handleRequests(nested)
	_, err := held.LiftHold(t.Context())
	require.NoError(t, err)
	require.Empty(t, c.get(nested).GetAnnotations())
	assert.Equal(t, health.Healthy, check(t.Context()).Verdict)
}

func TestHoldWaitsOnlyBrieflyForFluxsHealthChecks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster(t)
		for _, r := range kustomizations {
			c.setConditions(r, condition{conditionReconciling, "True", "Progressing", "Running health checks for revision " + oldRevision})
		}
		start := time.Now()
		require.NoError(t, c.Hold(t.Context(), time.Hour, c.want.Syncs))
		assert.InDelta(t, healthCheckGrace, time.Since(start), float64(time.Second))
	})
}

func TestHoldFailsIfFluxHandlesNoRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster(t)
		err := c.Hold(t.Context(), time.Minute, c.want.Syncs)
		assert.ErrorContains(t, err, "has not handled a reconcile request; check that kustomize-controller is running")
	})
}

func TestHoldReportsAFailedSuspensionUnlessTheObjectIsGone(t *testing.T) {
	c := newFakeCluster(t)
	c.failRequests("patch", "kustomizations", apierrors.NewNotFound(schema.GroupResource{}, ""))
	assert.NoError(t, c.Hold(t.Context(), 0, c.want.Syncs))

	c.failRequests("patch", "kustomizations", errors.New("denied"))
	assert.ErrorContains(t, c.Hold(t.Context(), 0, c.want.Syncs), "cannot suspend "+appsName+": denied")
}

func TestHealthCheckReportsAHoldUnlessItIsIgnored(t *testing.T) {
	c := newHeldCluster(t)
	c.set(source, "status.artifact.revision", oldRevision)
	report := c.checkOnce()
	assert.Equal(t, health.Unhealthy, report.Verdict)
	assert.Equal(t, appsName+" "+health.OnHold, report.Message)
	assert.Equal(t, []string{"platform"}, report.Held)

	c.want.IgnoreHold = true
	report = c.checkOnce()
	assert.Equal(t, sourceName+" is at revision 11111111, not 22222222", report.Message)
	assert.Empty(t, report.Held)
}

func TestAHoldIsLiftedOnceTheSourceHasTheWantedRevision(t *testing.T) {
	c := newHeldCluster(t)
	c.set(source, "status.artifact.revision", oldRevision)
	assert.Equal(t, []string{"platform"}, c.liftHold())
	c.assertAllSuspended(true)

	c.set(source, "status.artifact.revision", newRevision)
	c.fake.ClearActions()
	assert.Empty(t, c.liftHold())
	c.assertAllSuspended(false)
	assert.Equal(t, health.Healthy, c.checkOnce().Verdict)

	var resumed []string
	for _, action := range c.fake.Actions() {
		if patch, isPatch := action.(clienttesting.PatchAction); isPatch {
			resumed = append(resumed, patch.GetName())
		}
	}
	require.Len(t, resumed, 3)
	assert.Equal(t, nested.Name, resumed[0], "a nested Kustomization is resumed before its parent can prune it")
}

func TestAHoldIsLiftedFromASyncThatLeftTheFleetFile(t *testing.T) {
	c := newHeldCluster(t)
	c.want = health.Want{}
	assert.Empty(t, c.liftHold())
	c.assertAllSuspended(false)
}

func TestAHoldIsLiftedByAnAccountThatMayNotListAcrossNamespaces(t *testing.T) {
	c := newHeldCluster(t)
	c.fake.PrependReactor("list", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		return action.GetNamespace() == "", nil, apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no"))
	})
	assert.Empty(t, c.liftHold())
	c.assertAllSuspended(false)
}

func TestASuspensionAndAHoldAreLiftedIndependently(t *testing.T) {
	c := newHeldCluster(t)
	require.NoError(t, c.Suspend(t.Context(), c.want, true))
	require.NoError(t, c.Suspend(t.Context(), c.want, false))
	c.assertAllSuspended(true)

	require.NoError(t, c.Suspend(t.Context(), c.want, true))
	assert.Empty(t, c.liftHold())
	c.assertAllSuspended(true)

	require.NoError(t, c.Suspend(t.Context(), c.want, false))
	c.assertAllSuspended(false)
}

func TestResumeUndoesOurMergePatchButNotASuspensionByHand(t *testing.T) {
	c := newFakeCluster(t)
	patchAs := func(manager string, r ref, patch string) {
		_, err := c.resourceFor(r).Patch(t.Context(), r.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: manager})
		require.NoError(t, err)
	}
	patchAs(fluxapi.FieldManager, apps, `{"metadata":{"labels":{"fluxfleet.io/suspended":"true"}},"spec":{"suspend":true}}`)
	patchAs("kubectl", nested, `{"spec":{"suspend":true}}`)

	require.NoError(t, c.Suspend(t.Context(), c.want, false))
	assert.False(t, c.isSuspended(apps))
	assert.Empty(t, c.get(apps).GetLabels())
	assert.True(t, c.isSuspended(nested))
}

func TestANestedKustomizationLeavesTheHoldOnceItsParentHasApplied(t *testing.T) {
	c := newFakeCluster(t)
	c.set(nested, "metadata.labels", fields{fluxapi.KustomizationNameLabel: apps.Name, fluxapi.KustomizationNamespaceLabel: apps.Namespace})
	for _, r := range kustomizations {
		c.set(r, "metadata.finalizers", []any{})
	}
	c.want.Nested = map[string]health.Nested{nested.String(): {Parent: apps.String()}}
	c.set(apps, "status.lastAttemptedRevision", oldRevision)
	require.NoError(t, c.Hold(t.Context(), 0, c.want.Syncs))

	for range 2 {
		assert.Equal(t, []string{"platform"}, c.liftHold())
		assert.False(t, c.isSuspended(apps))
		assert.True(t, c.isSuspended(nested))
	}
	c.set(apps, "status.lastAttemptedRevision", newRevision)
	c.setConditions(apps, failed("BuildFailed", "kustomize build failed"))
	assert.Equal(t, []string{"platform"}, c.liftHold())
	assert.Contains(t, c.HealthCheck(c.want)(t.Context()).Message, "platform-apps failed (BuildFailed)")

	c.setConditions(apps, condition{"Healthy", "Unknown", "Progressing", "Running health checks for revision " + newRevision})
	assert.Empty(t, c.liftHold())
	c.assertAllSuspended(false)
}

func TestASourceThatIsPinnedToATagMustHaveTheRunsCommit(t *testing.T) {
	c := newFakeCluster(t)
	tagged := ref{fluxapi.GitRepository, "team", "tagged"}
	c.add(tagged, fields{"status": fields{"artifact": fields{"revision": oldRevision}}})
	c.setConditions(tagged, ready)
	c.setInventory(apps, tagged)
	c.want.TagPins = map[string]string{tagged.String(): newCommit}
	c.want.AllowWrites = true
	assert.Contains(t, c.HealthCheck(c.want)(t.Context()).Message, "is at revision 11111111, not 22222222")
	assert.Contains(t, c.get(tagged).GetAnnotations(), fluxapi.RequestedAtAnnotation)
}

func TestWhatIsSuspendedAnywayLeavesTheHoldAtOnce(t *testing.T) {
	c := newFakeCluster(t)
	c.set(nested, "metadata.labels", fields{fluxapi.KustomizationNameLabel: apps.Name, fluxapi.KustomizationNamespaceLabel: apps.Namespace})
	for _, r := range kustomizations {
		c.set(r, "metadata.finalizers", []any{})
	}
	c.want.Nested = map[string]health.Nested{nested.String(): {Parent: apps.String()}}
	err := c.suspendable(nested, c.get(nested).GetUID()).Suspend(t.Context())
	require.NoError(t, err)
	require.NoError(t, c.Hold(t.Context(), 0, c.want.Syncs))
	assert.Empty(t, c.liftHold())
	assert.True(t, c.isSuspended(nested))
}
