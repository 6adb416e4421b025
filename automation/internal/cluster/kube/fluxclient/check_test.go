package fluxclient

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clienttesting "k8s.io/client-go/testing"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/kube/fluxstatus"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

const (
	appsName     = "Kustomization flux-system/platform-apps"
	sourceName   = "GitRepository flux-system/platform"
	nestedInApps = "Kustomization team/nested, in " + appsName + ","
	webInApps    = "Deployment team/web, in " + nestedInApps
)

func TestAHealthyClusterReportsItsRevisionsAndIsNotWrittenTo(t *testing.T) {
	c := newFakeCluster(t)
	c.want.AllowWrites = true
	assert.Equal(t, health.Report{Verdict: health.Healthy, Revisions: map[string]string{"platform": newCommit}}, c.checkOnce())
	for _, action := range c.fake.Actions() {
		assert.Equal(t, "list", action.GetVerb())
	}
}

func TestHealthCheckReportsTheDeepestCause(t *testing.T) {
	breakWeb := func(c *fakeCluster) { c.set(web, "status.availableReplicas", int64(0)) }
	for name, tc := range map[string]struct {
		change  func(*fakeCluster)
		verdict health.Verdict
		message string
		drifted bool
	}{
		"a missing controller": {
			func(c *fakeCluster) { c.delete(controller) },
			health.Unhealthy, "Deployment flux-system/kustomize-controller is missing", true},
		"a missing source": {
			func(c *fakeCluster) { c.delete(source) },
			health.Unhealthy, sourceName + " is missing", true},
		"a missing CRD": {
			func(c *fakeCluster) {
				c.failRequests("list", "gitrepositories", apierrors.NewNotFound(schema.GroupResource{}, ""))
			},
			health.Unhealthy, sourceName + " is missing", true},
		"an unreadable cluster": {
			func(c *fakeCluster) { c.failRequests("list", "kustomizations", errors.New("connection refused")) },
			health.Unknown, "cannot read the cluster: connection refused", false},
		"a source at another revision": {
			func(c *fakeCluster) { c.set(source, "status.artifact.revision", oldRevision) },
			health.Progressing, sourceName + " is at revision 11111111, not 22222222", false},
		"a source that cannot fetch, under ready Kustomizations": {
			func(c *fakeCluster) { c.setConditions(source, failed("GitOperationFailed", "")) },
			health.Progressing, sourceName + " failed (GitOperationFailed)", false},
		"a source that was suspended by hand": {
			func(c *fakeCluster) { c.set(source, "spec.suspend", true) },
			health.Unhealthy, sourceName + " was suspended by hand; resume it with `flux resume`", false},
		"a missing Kustomization": {
			func(c *fakeCluster) { c.delete(apps) },
			health.Unhealthy, appsName + " is missing", true},
		"a Kustomization that was suspended by hand": {
			func(c *fakeCluster) { c.set(apps, "spec.suspend", true) },
			health.Unhealthy, appsName + " was suspended by hand; resume it with `flux resume`", false},
		"a Ready condition of an earlier generation": {
			func(c *fakeCluster) { c.set(apps, "metadata.generation", int64(2)) },
			health.Progressing, appsName + " is reconciling", false},
		"a failure of an earlier generation": {
			func(c *fakeCluster) {
				c.setConditions(apps, failed("BuildFailed", ""))
				c.set(apps, "metadata.generation", int64(2))
			},
			health.Progressing, appsName + " is reconciling", false},
		"a failure of an earlier revision": {
			func(c *fakeCluster) {
				c.setConditions(apps, failed("BuildFailed", ""))
				c.set(apps, "status.lastAttemptedRevision", oldRevision)
			},
			health.Progressing, appsName + " has not applied revision 22222222 yet", false},
		"a failure before Flux records the revision": {
			func(c *fakeCluster) {
				c.setConditions(apps, failed("ArtifactFailed", "path not found"))
				c.set(apps, "status.lastAttemptedRevision", oldRevision)
			},
			health.Unhealthy, appsName + " failed (ArtifactFailed)", false},
		"a nested Kustomization that failed": {
			func(c *fakeCluster) { c.setConditions(nested, failed("BuildFailed", "")) },
			health.Unhealthy, nestedInApps + " failed (BuildFailed)", false},
		"a missing nested Kustomization is not drift": {
			func(c *fakeCluster) { c.delete(nested) },
			health.Progressing, nestedInApps + " is missing", false},
		"a nested Kustomization without its source": {
			func(c *fakeCluster) {
				c.set(nested, "spec.sourceRef", fields{"kind": "GitRepository", "name": "other"})
			},
			health.Progressing, nestedInApps + " is waiting for GitRepository team/other, which is missing", false},
		"a stalled HelmRelease": {
			func(c *fakeCluster) {
				release := ref{fluxapi.HelmRelease, "team", "db"}
				c.add(release, fields{})
				c.setConditions(release, failed("InstallFailed", ""), condition{fluxstatus.Stalled, "True", "RetriesExceeded", ""})
				c.setInventory(apps, release)
			},
			health.Unhealthy, "HelmRelease team/db, in " + appsName + ", failed (InstallFailed)", false},
		"a workload that is not ready": {breakWeb, health.Progressing, webInApps + " is not ready", false},
		"a workload past its progress deadline": {
			func(c *fakeCluster) {
				c.setConditions(web, condition{"Progressing", "False", "ProgressDeadlineExceeded", ""})
			},
			health.Unhealthy, webInApps + " is not ready", false},
		"a workload under Flux's failed health check": {
			func(c *fakeCluster) {
				breakWeb(c)
				c.setConditions(apps, failed("HealthCheckFailed", ""))
			},
			health.Unhealthy, webInApps + " is not ready", false},
		"a workload that is about to be replaced": {
			func(c *fakeCluster) {
				breakWeb(c)
				c.set(apps, "status.lastAppliedRevision", oldRevision)
			},
			health.Progressing, appsName + " is reconciling", false},
		"a final failure outranks a deeper cause": {
			func(c *fakeCluster) {
				breakWeb(c)
				c.setConditions(infra, failed("BuildFailed", ""))
			},
			health.Unhealthy, "Kustomization flux-system/platform-infra failed (BuildFailed)", false},
		"a dependency outranks what waits for it": {
			func(c *fakeCluster) {
				c.setConditions(apps, failed("DependencyNotReady", ""))
				c.setConditions(infra)
			},
			health.Progressing, "Kustomization flux-system/platform-infra is reconciling", false},
	} {
		t.Run(name, func(t *testing.T) {
			c := newFakeCluster(t)
			tc.change(c)
			report := c.checkOnce()
			assert.Equal(t, tc.message, report.Message)
			assert.Equal(t, tc.verdict, report.Verdict)
			assert.Equal(t, tc.drifted, report.Drifted)
			assert.Empty(t, c.reconcileRequests(), "writes are not allowed")
		})
	}
}

// After a rollback, a Deployment reports its new generation a moment before it drops the old one's exceeded deadline.
func TestADeploymentsFailureCountsOnlyIfItLasts(t *testing.T) {
	for name, tc := range map[string]struct {
		deployment condition
		verdict    health.Verdict
	}{
		"it recovers": {condition{"Progressing", "True", "NewReplicaSetAvailable", ""}, health.Healthy},
		"it lasts":    {condition{"Progressing", "False", "ProgressDeadlineExceeded", ""}, health.Unhealthy},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := newFakeCluster(t)
				check := c.startCheck()
				require.Equal(t, health.Healthy, check().Verdict)
				c.setConditions(web, condition{"Progressing", "False", "ProgressDeadlineExceeded", ""})
				c.setConditions(nested, failed("HealthCheckFailed", "failed early due to stalled resources: [Deployment/team/web status: 'Failed']"))
				for range 2 {
					require.Equal(t, health.Progressing, check().Verdict)
				}

				time.Sleep(time.Minute)
				c.setConditions(web, tc.deployment, condition{"Available", "True", "", ""})
				if tc.verdict == health.Healthy {
					require.Equal(t, health.Progressing, check().Verdict)
					require.Equal(t, []string{nested.Name}, c.reconcileRequests(), "Flux would check again only at its interval")
					c.handleRequests(nested)
					c.setConditions(nested, ready)
				}
				assert.Equal(t, tc.verdict, check().Verdict)
			})
		})
	}
}

func TestHealthCheckSkipsWhatIsNotAwaited(t *testing.T) {
	for name, exclude := range map[string]func(*fakeCluster){
		"a sync with gate: false":          func(c *fakeCluster) { c.editSync(func(s *gitops.Sync) { s.Gate = new(false) }) },
		"a suspended sync":                 func(c *fakeCluster) { c.editSync(func(s *gitops.Sync) { s.Suspend = true }) },
		"a suspended nested Kustomization": func(c *fakeCluster) { c.set(nested, "spec.suspend", true) },
		"wait: false":                      func(c *fakeCluster) { c.set(nested, "spec.wait", false) },
		"another cluster's objects":        func(c *fakeCluster) { c.set(nested, "spec.kubeConfig", fields{}) },
	} {
		t.Run(name, func(t *testing.T) {
			c := newFakeCluster(t)
			c.delete(web)
			assert.Equal(t, health.Progressing, c.checkOnce().Verdict)
			exclude(c)
			assert.Equal(t, health.Healthy, c.checkOnce().Verdict)
		})
	}
}

func TestHealthCheckEndsOnACycleOfInventories(t *testing.T) {
	c := newFakeCluster(t)
	c.setInventory(nested, nested, apps, web)
	assert.Equal(t, health.Healthy, c.checkOnce().Verdict)
}

func TestAWorkloadsReportNamesItsStuckPodAndItsSummaryNoNestedObject(t *testing.T) {
	c := newFakeCluster(t)
	c.set(web, "status.availableReplicas", int64(0))
	c.add(ref{"Pod", web.Namespace, "web-1"}, fields{
		"metadata": fields{"labels": fields{"app": "web"}},
		"status": fields{"containerStatuses": []any{
			fields{"image": "web:broken", "state": fields{"waiting": fields{"reason": "ImagePullBackOff"}}},
		}},
	})
	report := c.checkOnce()
	assert.Equal(t, "pod web-1, image web:broken: ImagePullBackOff", report.Detail)
	assert.Equal(t, "a Deployment in "+appsName+" is not healthy", report.Summary)
}

func TestOnlyAFailureThatARetryWouldRepeatIsFinal(t *testing.T) {
	for failure, verdict := range map[condition]health.Verdict{
		failed("BuildFailed", ""):       health.Unhealthy,
		failed("ArtifactFailed", ""):    health.Unhealthy,
		failed("AccessDenied", ""):      health.Unhealthy,
		failed("HealthCheckFailed", ""): health.Unhealthy,
		failed("ReconciliationFailed", "dry-run failed (Invalid): spec.replicas"): health.Unhealthy,
		failed("ReconciliationFailed", "failed to create typed patch object"):     health.Unhealthy,
		failed("ReconciliationFailed", "failed calling webhook"):                  health.Progressing,
		failed("HealthCheckCanceled", ""):                                         health.Progressing,
	} {
		c := newFakeCluster(t)
		c.setConditions(apps, failure)
		assert.Equal(t, verdict, c.checkOnce().Verdict, "%+v", failure)
	}
}

func TestAnUnsetVariableComesWithARemedy(t *testing.T) {
	c := newFakeCluster(t)
	c.setConditions(apps, failed("BuildFailed", "variable not set\n  (strict mode)"))
	assert.Equal(t, "variable not set (strict mode); give the variable a value or, if it is not meant for Flux, write it as $${…} "+
		"or annotate the object with kustomize.toolkit.fluxcd.io/substitute: disabled", c.checkOnce().Detail)
}

func TestAnEarlierFailureCountsOnlyOnceAReconcileRepeatsIt(t *testing.T) {
	c := newFakeCluster(t)
	c.want.AllowWrites = true
	c.setConditions(apps, failed("BuildFailed", ""))
	check := c.HealthCheck(c.want)

	for range 2 {
		assert.Equal(t, appsName+" is reconciling", check(t.Context()).Message)
	}
	c.handleRequests(apps)
	assert.Equal(t, health.Unhealthy, check(t.Context()).Verdict)
	assert.Equal(t, []string{apps.Name}, c.reconcileRequests())
}

func TestNestedObjectsMustReconcileAfterTheValuesChange(t *testing.T) {
	c := newFakeCluster(t)
	c.want.AllowWrites = true
	c.want.ValuesChanged = true
	check := c.HealthCheck(c.want)

	assert.Equal(t, nestedInApps+" has not reconciled with the new values yet", check(t.Context()).Message)
	c.set(nested, "metadata.annotations", fields{fluxapi.RequestedAtAnnotation: "someone else's later request"})
	assert.Equal(t, nestedInApps+" is reconciling", check(t.Context()).Message)
	c.handleRequests(nested)
	assert.Equal(t, health.Healthy, check(t.Context()).Verdict)
	assert.Equal(t, []string{nested.Name}, c.reconcileRequests())
}

func TestAReconcileIsRequestedOnceTheDependenciesAreReady(t *testing.T) {
	c := newFakeCluster(t)
	c.want.AllowWrites = true
	c.set(apps, "spec.dependsOn", []any{fields{"name": infra.Name}})
	c.setConditions(apps, failed("DependencyNotReady", ""))
	check := c.HealthCheck(c.want)

	c.setConditions(infra)
	check(t.Context())
	assert.Empty(t, c.reconcileRequests(), "the dependency is not ready")

	c.setConditions(infra, ready)
	c.set(infra, "status.lastAttemptedRevision", oldRevision)
	check(t.Context())
	assert.Empty(t, c.reconcileRequests(), "the dependency is ready at the previous revision")

	c.set(infra, "status.lastAttemptedRevision", newRevision)
	for range 2 {
		assert.Equal(t, appsName+" is waiting for its dependencies", check(t.Context()).Message)
	}
	assert.Equal(t, []string{apps.Name}, c.reconcileRequests())
}

func TestHealthCheckFindsValuesThatAreMissingOrChangedByHand(t *testing.T) {
	configMap := ref{"ConfigMap", namespace, "platform-values"}
	secret := ref{"Secret", namespace, "platform-secrets"}
	helmValues := ref{"Secret", namespace, "platform-helm-values"}
	const edited = "ConfigMap flux-system/platform-values was changed by hand; a rollout restores it"
	writeAs := func(c *fakeCluster, manager, operation, field string) {
		c.set(configMap, "metadata.managedFields", []any{fields{"manager": manager, "operation": operation, "fieldsV1": fields{field: fields{}}}})
		c.set(configMap, "metadata.resourceVersion", "99")
	}

	for name, tc := range map[string]struct {
		change  func(*fakeCluster)
		message string
	}{
		"as written":          {func(*fakeCluster) {}, ""},
		"a new annotation":    {func(c *fakeCluster) { writeAs(c, "kubectl", "Update", "f:metadata") }, ""},
		"applied again by us": {func(c *fakeCluster) { writeAs(c, fluxapi.FluxFieldManager, "Apply", "f:data") }, ""},
		"a key set by hand":   {func(c *fakeCluster) { writeAs(c, "kubectl", "Update", "f:data") }, edited},
		"a deleted Secret":    {func(c *fakeCluster) { c.delete(secret) }, "Secret flux-system/platform-secrets is missing"},
		"deleted Helm values": {func(c *fakeCluster) { c.delete(helmValues) }, "Secret flux-system/platform-helm-values is missing"},
		"a key removed by hand": {func(c *fakeCluster) {
			c.set(configMap, "data", fields{"colour": "", "cluster_name": ""})
			c.set(configMap, "metadata.resourceVersion", "99")
		}, edited},
	} {
		t.Run(name, func(t *testing.T) {
			c := newFakeCluster(t)
			c.editSync(func(s *gitops.Sync) {
				s.Values = pulumi.Map{"colour": pulumi.String("blue")}
				s.HelmValues = pulumi.Map{"replicas": pulumi.Int(1)}
			})
			add := func(r ref, resourceVersion string, data fields) {
				c.add(r, fields{"metadata": fields{"resourceVersion": resourceVersion}, "data": data})
			}
			add(configMap, "7", fields{"colour": "", "colour_json": "", "cluster_name": ""})
			add(secret, "8", fields{})
			add(helmValues, "9", fields{fluxapi.HelmValuesKey: ""})
			c.set(apps, "spec.postBuild.substitute", fields{fluxapi.ValuesTokenVariable: "v7-v8-v9"})

			tc.change(c)
			report := c.checkOnce()
			assert.Equal(t, tc.message, report.Message)
			assert.Equal(t, tc.message != "", report.Drifted)
			assert.Equal(t, tc.message != "", report.Verdict == health.Unhealthy)
		})
	}
}

func TestAPassReadsASyncsOwnValuesOnce(t *testing.T) {
	c := newFakeCluster(t)
	c.editSync(func(s *gitops.Sync) { s.Values = pulumi.Map{"colour": pulumi.String("blue")} })
	c.add(ref{"ConfigMap", namespace, "platform-values"}, fields{})
	c.add(ref{"Secret", namespace, "platform-secrets"}, fields{})
	c.set(apps, "spec.postBuild.substituteFrom", []any{fields{"kind": "Secret", "name": "platform-secrets"}, fields{"kind": "Secret", "name": "from-git"}})
	c.want.AllowWrites = true
	c.newObserver(c.want).checkPass(t.Context())

	var read []string
	for _, action := range c.fake.Actions() {
		if action.Matches("get", "secrets") {
			read = append(read, action.(clienttesting.GetAction).GetName())
		}
	}
	assert.Equal(t, []string{"platform-secrets", "from-git"}, read)
}

func TestHelmValuesAloneNeedTheBuiltInValuesOnlyIfTheyWereWrittenWithThem(t *testing.T) {
	c := newFakeCluster(t)
	c.editSync(func(s *gitops.Sync) { s.HelmValues = pulumi.Map{"replicas": pulumi.Int(1)} })
	c.add(ref{"Secret", namespace, "platform-helm-values"}, fields{})
	assert.Equal(t, health.Healthy, c.checkOnce().Verdict, "as the first release wrote it")

	c.set(apps, "spec.postBuild.substitute", fields{fluxapi.ValuesTokenVariable: "v7-v8-v9"})
	assert.Equal(t, "ConfigMap flux-system/platform-values is missing", c.checkOnce().Message)
}

func TestARefusalIsNotFinalWhileSomethingElseMayStillCureIt(t *testing.T) {
	chart := ref{fluxapi.HelmRelease, namespace, "crds"}
	for name, c := range map[string]struct{ start, finish func(*fakeCluster) }{
		"a sibling": {
			func(c *fakeCluster) { c.set(infra, "status.lastAttemptedRevision", oldRevision) },
			func(c *fakeCluster) { c.set(infra, "status.lastAttemptedRevision", newRevision) },
		},
		"its own child": {
			func(c *fakeCluster) { c.set(nested, "status.lastAttemptedRevision", oldRevision) },
			func(c *fakeCluster) { c.set(nested, "status.lastAttemptedRevision", newRevision) },
		},
		"a chart that is still downloading": {
			func(c *fakeCluster) {
				c.add(chart, fields{})
				c.setConditions(chart, failed("SourceNotReady", ""))
				c.setInventory(infra, chart)
			},
			func(c *fakeCluster) { c.setInventory(infra) },
		},
	} {
		cluster := newFakeCluster(t)
		cluster.want.AllowWrites = true
		cluster.setConditions(apps, failed("ReconciliationFailed", "failed to create typed patch object"))
		c.start(cluster)
		check := cluster.HealthCheck(cluster.want)
		for range 4 {
			assert.Equal(t, health.Progressing, check(t.Context()).Verdict, name)
			cluster.handleRequests(apps)
			if slices.Contains(cluster.reconcileRequests(), chart.Name) {
				cluster.handleRequests(chart)
			}
		}

		// The last attempt may have come before the CRD, so Flux is asked for another.
		c.finish(cluster)
		for range 2 {
			assert.Equal(t, health.Progressing, check(t.Context()).Verdict, name)
		}
		cluster.handleRequests(apps)
		assert.Equal(t, health.Unhealthy, check(t.Context()).Verdict, name)
	}
}

func TestAMissingNamespaceIsTriedAgainOnceTheSiblingsAreDone(t *testing.T) {
	c := newFakeCluster(t)
	c.want.AllowWrites = true
	check := c.HealthCheck(c.want)
	check(t.Context())
	c.setConditions(nested, failed("ReconciliationFailed", `ConfigMap/fresh/a not found: namespaces "fresh" not found`))
	for range 2 {
		assert.Equal(t, health.Progressing, check(t.Context()).Verdict)
		c.handleRequests(nested)
	}
	assert.Equal(t, []string{nested.Name}, c.reconcileRequests())
}
