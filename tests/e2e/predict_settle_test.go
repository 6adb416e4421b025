package e2e

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/tests/lab"
)

const (
	reconcileRequest = "reconcile.fluxcd.io/requestedAt"
	// settleTimeout limits how long the cluster may make no progress, and settleRounds how often a case may change again.
	// A Kustomization can wait a minute for a Namespace that another one has just pruned.
	settleTimeout = 90 * time.Second
	settleRounds  = 5
)

var (
	sourceGroup = schema.GroupVersion{Group: "source.toolkit.fluxcd.io", Version: "v1"}

	// Each of these three reads what the one before it makes.
	fetcherResources = []schema.GroupVersionResource{
		sourceGroup.WithResource("gitrepositories"), sourceGroup.WithResource("ocirepositories"), sourceGroup.WithResource("helmrepositories"),
	}
	builderResources = []schema.GroupVersionResource{
		sourceGroup.WithResource("helmcharts"), {Group: "source.extensions.fluxcd.io", Version: "v1beta1", Resource: "artifactgenerators"},
	}
	applierResources = []schema.GroupVersionResource{
		{Group: "kustomize.toolkit.fluxcd.io", Version: "v1", Resource: "kustomizations"},
		{Group: "helm.toolkit.fluxcd.io", Version: "v2", Resource: "helmreleases"},
	}

	artifactResources = []schema.GroupVersionResource{sourceGroup.WithResource("externalartifacts")}
)

// reconciler is one of Flux's objects.
type reconciler struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Suspend   bool   `json:"suspend"`
		Type      string `json:"type"`
		SourceRef struct {
			Kind string `json:"kind"`
			Name string `json:"name"`
		} `json:"sourceRef"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration     int64              `json:"observedGeneration"`
		Conditions             []metav1.Condition `json:"conditions"`
		LastHandledReconcileAt string             `json:"lastHandledReconcileAt"`
		LastAppliedRevision    string             `json:"lastAppliedRevision"`
		Artifact               struct {
			Revision string `json:"revision"`
		} `json:"artifact"`
	} `json:"status"`
}

func (r reconciler) hasPendingRequest() bool {
	request := r.Annotations[reconcileRequest]
	return request != "" && request != r.Status.LastHandledReconcileAt
}

// isInactive says that no controller reconciles the object. A HelmRepository of type oci is only data.
func (r reconciler) isInactive() bool { return r.Spec.Suspend || r.Spec.Type == "oci" }

func (r reconciler) isReady() bool {
	ready := meta.FindStatusCondition(r.Status.Conditions, "Ready")
	if ready == nil || ready.Status != metav1.ConditionTrue {
		return false
	}
	observed := r.Status.ObservedGeneration
	if r.Kind == "ArtifactGenerator" {
		observed = ready.ObservedGeneration
	}
	return observed == r.Generation && !r.hasPendingRequest() && !meta.IsStatusConditionTrue(r.Status.Conditions, "Reconciling")
}

// settler brings a cluster to the state that Flux would reach after its intervals and retries, without waiting for those.
type settler struct {
	t       *testing.T
	cluster *lab.Cluster
	// commit is what the sync's source must have fetched.
	commit string
	// failures has the last failure of each object, because a retry replaces it in the object's status.
	failures map[string]string
}

func newSettler(t *testing.T, cluster *lab.Cluster, commit string) settler {
	return settler{t: t, cluster: cluster, commit: commit, failures: map[string]string{}}
}

// settle returns a snapshot once reconciling again changes nothing.
func (s settler) settle() clusterSnapshot {
	previous := s.snapshotWhenIdle()
	isUnsettled := func(string) bool { return true }
	var actions map[string]change.Action
	for range settleRounds {
		s.reconcileAll(fetcherResources, isUnsettled)
		s.awaitIdle()
		s.reconcileAll(builderResources, isUnsettled)
		s.awaitIdle()
		s.reconcileAll(applierResources, isUnsettled)
		current := s.snapshotWhenIdle()
		actions = current.actionsSince(previous)
		if len(actions) == 0 {
			return current
		}
		changedCases := map[string]bool{}
		for name := range actions {
			changedCases[caseOf(name)] = true
		}
		isUnsettled = func(name string) bool { return changedCases[caseOf(name)] }
		previous = current
	}
	s.t.Fatalf("Flux changes these objects on every reconcile: %v", actions)
	return nil
}

// awaitIdle returns once Flux has applied the commit, and has no work left.
func (s settler) awaitIdle() { s.await(s.stragglers) }

func (s settler) snapshotWhenIdle() (snapshot clusterSnapshot) {
	s.await(func() []string {
		if stragglers := s.stragglers(); len(stragglers) > 0 {
			return stragglers
		}
		snapshot = takeSnapshot(s.t, s.cluster)
		return snapshot.terminating()
	})
	return snapshot
}

// await repeats a check until it finds nothing to wait for.
func (s settler) await(check func() []string) {
	var deadline time.Time
	fewest := math.MaxInt
	for stragglers := check(); len(stragglers) > 0; stragglers = check() {
		if len(stragglers) < fewest {
			fewest = len(stragglers)
			deadline = time.Now().Add(settleTimeout)
		}
		if time.Now().After(deadline) {
			s.t.Fatalf("the cluster did not settle in %v:\n%s", settleTimeout, strings.Join(stragglers, "\n"))
		}
		// A check competes with the controllers for the processors, so it is rarer while they have much to do.
		time.Sleep(200*time.Millisecond + time.Duration(len(stragglers))*20*time.Millisecond)
	}
}

// stragglers describes Flux's objects that have work left, and makes those that failed retry.
func (s settler) stragglers() []string {
	// The sources are read last, so that they include any that a ready Kustomization has created.
	appliers := s.list(applierResources)
	sources := s.list(slices.Concat(builderResources, fetcherResources))
	revisions := map[string]string{}
	for _, source := range append(s.list(artifactResources), sources...) {
		revisions[source.Kind+"/"+source.Name] = source.Status.Artifact.Revision
	}

	var stragglers []string
	if !strings.HasSuffix(revisions["GitRepository/platform"], s.commit) {
		stragglers = append(stragglers, "the sync's source has not fetched "+s.commit)
	}
	for _, r := range append(appliers, sources...) {
		isBehind := r.Kind == "Kustomization" && r.Status.LastAppliedRevision != revisions[r.Spec.SourceRef.Kind+"/"+r.Spec.SourceRef.Name]
		isIdle := r.isInactive() || r.isReady() && !isBehind
		if isIdle && r.DeletionTimestamp == nil {
			continue
		}
		name := change.Name(r.Kind, r.Namespace, r.Name)
		if meta.IsStatusConditionFalse(r.Status.Conditions, "Ready") && !r.hasPendingRequest() {
			s.failures[name] = meta.FindStatusCondition(r.Status.Conditions, "Ready").Message
			s.reconcile(r)
			s.refreshIndex(r, sources)
		}
		progress := fmt.Sprintf("it is reconciling; %+v", r.Status)
		stragglers = append(stragglers, name+" is not ready: "+cmp.Or(s.failures[name], progress))
	}
	return stragglers
}

// refreshIndex stands in for the interval of a failed HelmChart's repository, whose index may lack a new version.
func (s settler) refreshIndex(failed reconciler, sources []reconciler) {
	for _, r := range sources {
		isItsRepository := r.Kind == "HelmRepository" && failed.Spec.SourceRef.Kind == r.Kind && failed.Spec.SourceRef.Name == r.Name
		if isItsRepository && !r.isInactive() && !r.hasPendingRequest() {
			s.reconcile(r)
		}
	}
}

func (s settler) list(resources []schema.GroupVersionResource) []reconciler {
	var all []reconciler
	for _, resource := range resources {
		list, err := s.cluster.Client.Resource(resource).List(s.t.Context(), metav1.ListOptions{})
		if apierrors.IsNotFound(err) {
			continue // source-watcher is installed only if a case needs it
		}
		require.NoError(s.t, err)
		for _, item := range list.Items {
			var r reconciler
			require.NoError(s.t, runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &r))
			all = append(all, r)
		}
	}
	return all
}

// reconcileAll leaves out the sync's own objects, which nothing in a case affects.
func (s settler) reconcileAll(resources []schema.GroupVersionResource, selects func(name string) bool) {
	for _, r := range s.list(resources) {
		if caseOf(r.Name) != "" && selects(r.Name) && !r.isInactive() {
			s.reconcile(r)
		}
	}
}

func (s settler) reconcile(r reconciler) {
	resource, _ := meta.UnsafeGuessKindToResource(r.GroupVersionKind())
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, reconcileRequest, time.Now().Format(time.RFC3339Nano))
	_, err := s.cluster.Client.Resource(resource).Namespace(r.Namespace).
		Patch(s.t.Context(), r.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "flux"})
	if !apierrors.IsNotFound(err) {
		require.NoError(s.t, err)
	}
}

// deleteCases deletes the objects of all cases, including those of kinds that the pool does not reset.
func (s settler) deleteCases() {
	// The sync's own Kustomization goes first, so that it recreates nothing.
	require.NoError(s.t, deleteObjects(s.cluster, "kustomization platform-root --namespace flux-system --ignore-not-found"))
	s.await(func() (left []string) {
		for name, o := range takeSnapshot(s.t, s.cluster) {
			if caseOf(name) == "" {
				continue
			}
			left = append(left, name+" is not deleted yet")
			background := metav1.DeletePropagationBackground
			err := s.cluster.Client.Resource(o.resource).Namespace(o.content.GetNamespace()).
				Delete(s.t.Context(), o.content.GetName(), metav1.DeleteOptions{PropagationPolicy: &background})
			if !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
				require.NoError(s.t, err)
			}
		}
		return left
	})
}
