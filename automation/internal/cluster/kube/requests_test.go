package kube_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/kinds"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/live"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/predict"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/throttle"
	"github.com/fluxfleet/fluxfleet/automation/internal/workspace"
)

// These tests count the requests that the driver's real clients make.

// apps is more than one page of a list.
const apps = 260

// kindUnderTest is the kind of a scene's objects.
type kindUnderTest struct{ prefix, apiVersion, name string }

var (
	configMaps = kindUnderTest{"/api/v1", "v1", "ConfigMap"}
	carts      = kindUnderTest{"/apis/g1.example.com/v1", "g1.example.com/v1", "Cart"}
)

// scene is a server on which Flux has applied some objects in two namespaces, and a change to the first of them.
type scene struct {
	*apiServer
	kind          kindUnderTest
	kinds         cluster.Kinds
	before, after diff.Result
}

func newScene(t *testing.T, kind kindUnderTest) *scene {
	s := &scene{apiServer: newAPIServer(t), kind: kind, kinds: kinds.All(nil)}
	by, err := object.Parse("{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: apps, namespace: flux}}")
	require.NoError(t, err)
	built := func(namespace, name, value string) object.Built {
		o, err := object.Parse(fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, namespace: %s}, data: {a: %s}}", kind.apiVersion, kind.name, name, namespace, value))
		require.NoError(t, err)
		return object.Built{Manifest: o, By: by}
	}
	for n := range apps {
		namespace, name := fmt.Sprint("team-", n%2), fmt.Sprint("app-", n)
		s.addApplied(t, namespace, name, "apps")
		s.before.Objects = append(s.before.Objects, built(namespace, name, "old"))
		s.after.Objects = append(s.after.Objects, built(namespace, name, "old"))
	}
	s.after.Objects[0] = built("team-0", "app-0", "new")
	if kind.name != "Kustomization" {
		s.addKustomization(t, "apps", isReady, s.inventory()...)
	}
	return s
}

const isReady = `spec: {}, status: {observedGeneration: 2, conditions: [{type: Ready, status: "True"}]`

// addKustomization adds one whose state ends within its status.
func (s *scene) addKustomization(t *testing.T, name, state string, ids ...string) *object.Manifest {
	path := "/apis/kustomize.toolkit.fluxcd.io/v1/namespaces/flux/kustomizations/" + name
	s.add(t, path, "{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: "+name+", namespace: flux, generation: 2}, "+
		state+", inventory: {entries: [{v: v1, id: "+strings.Join(ids, "}, {v: v1, id: ")+"}]}}}")
	return s.objects[path]
}

func (s *scene) inventory() (ids []string) {
	for _, b := range s.before.Objects {
		ids = append(ids, strings.Join([]string{b.GetNamespace(), b.GetName(), b.GroupVersionKind().Group, b.GetKind()}, "_"))
	}
	return ids
}

func (s *scene) pathOf(namespace, name string) string {
	return fmt.Sprintf("%s/namespaces/%s/%ss/%s", s.kind.prefix, namespace, strings.ToLower(s.kind.name), name)
}

func (s *scene) addApplied(t *testing.T, namespace, name, by string) {
	s.add(t, s.pathOf(namespace, name), fmt.Sprintf(`{apiVersion: %s, kind: %s, data: {a: old}, metadata: {name: %s, namespace: %s, resourceVersion: "1",
		labels: {kustomize.toolkit.fluxcd.io/name: %s, kustomize.toolkit.fluxcd.io/namespace: flux},
		managedFields: [{manager: kustomize-controller, operation: Apply, apiVersion: %[1]s, time: "2026-02-01T00:00:00Z",
			fieldsV1: {"f:data": {"f:a": {}}, "f:metadata": {"f:labels": {}}}}]}}`, s.kind.apiVersion, s.kind.name, name, namespace, by))
}

func (s *scene) connect(t *testing.T, w *workspace.Workspace) *live.Cluster {
	access, err := w.Connect(t.Context(), s.description(t), rulebook.Cluster{})
	require.NoError(t, err)
	require.Empty(t, access.WhyNot)
	return access.Live
}

func (s *scene) workspace(t *testing.T) *workspace.Workspace {
	w := workspace.New(nil, s.kinds, nil)
	t.Cleanup(w.Close)
	return w
}

func (s *scene) plan(t *testing.T) predict.Prediction {
	p, err := predict.Predict(t.Context(), predict.Input{Built: s.after, Earlier: []diff.Result{s.before}, Live: s.connect(t, s.workspace(t))})
	require.NoError(t, err)
	return p
}

// requireRightPlan plans, and requires the one change and nothing else.
func (s *scene) requireRightPlan(t *testing.T) {
	t.Helper()
	p := s.plan(t)
	require.Empty(t, p.Failures)
	require.Empty(t, p.Unchecked)
	require.Equal(t, []string{"~ " + s.kind.name + " team-0/app-0", `    data.a: "old" -> "new"`}, change.Lines(p.Changes))
}

func (s *scene) refuseWith(status int, prefix string) {
	s.refuse = func(request string) int {
		if strings.HasPrefix(request, prefix) {
			return status
		}
		return 0
	}
}

const gets = "get /api/v1/namespaces/team"

func TestAPlanListsItsObjectsAndSkipsNeedlessDryRuns(t *testing.T) {
	s := newScene(t, configMaps)
	for n := range 600 {
		s.addApplied(t, "others", fmt.Sprint(n), "theirs")
	}
	s.requireRightPlan(t)
	assert.Equal(t, 2, s.count("list /api/v1/configmaps"), "two pages, without the objects of others")
	assert.Zero(t, s.count(gets))
	assert.Equal(t, 2, s.count("patch"), "the changed object, and a sample")
}

func TestWhatFluxHasAppliedIsReadAheadOnce(t *testing.T) {
	s := newScene(t, configMaps)
	const cycle = "flux_root_kustomize.toolkit.fluxcd.io_Kustomization"
	s.addKustomization(t, "apps", isReady, append(s.inventory(), cycle)...)
	root := s.addKustomization(t, "root", isReady, "flux_apps_kustomize.toolkit.fluxcd.io_Kustomization")

	c := s.connect(t, s.workspace(t))
	c.PrepareApplied(t.Context(), []*object.Manifest{root})
	reads := s.count("list") + s.count("get")
	p, err := predict.Predict(t.Context(), predict.Input{Built: s.after, Earlier: []diff.Result{s.before}, Live: c})
	require.NoError(t, err)
	assert.Len(t, p.Changes, 1)
	assert.Equal(t, reads, s.count("list")+s.count("get"))
}

func TestAListOfMostlyOtherObjectsIsCutShort(t *testing.T) {
	s := newScene(t, configMaps)
	s.before.Objects, s.after.Objects = s.before.Objects[:20], s.after.Objects[:20]
	for n := range 600 {
		s.addApplied(t, "others", fmt.Sprint(n), "apps")
	}
	s.requireRightPlan(t)
	assert.Equal(t, 1, s.count("list /api/v1/configmaps"))
	assert.Equal(t, 20, s.count(gets))
}

func TestAPlanDoesWithoutThePermissionToList(t *testing.T) {
	for forbidden, want := range map[string]struct{ gets, dryRuns int }{
		"list /api/v1/configmaps": {0, 2},
		"list /api/v1/":           {apps, 2},
		"list /apis/admission":    {0, apps},
	} {
		s := newScene(t, configMaps)
		s.refuseWith(http.StatusForbidden, forbidden)
		s.requireRightPlan(t)
		assert.Equal(t, want.gets, s.count(gets), forbidden)
		assert.Equal(t, want.dryRuns, s.count("patch"), forbidden)
	}
}

func TestAKindThatPassesAWebhookGetsAllItsDryRuns(t *testing.T) {
	for rule, want := range map[string]int{
		`apiGroups: [""], resources: [configmaps], operations: [UPDATE]`:   apps,
		`apiGroups: ["*"], resources: ["*"], operations: ["*"]`:            apps,
		`apiGroups: ["*"], resources: ["*/*"], operations: ["*"]`:          apps,
		`apiGroups: [""], resources: [configmaps], operations: [CREATE]`:   2,
		`apiGroups: [""], resources: [pods, "*/scale"], operations: ["*"]`: 2,
		`apiGroups: [apps], resources: ["*"], operations: ["*"]`:           2,
	} {
		s := newScene(t, configMaps)
		s.add(t, "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/one", "{kind: MutatingWebhookConfiguration, webhooks: [{rules: [{"+rule+"}]}]}")
		s.requireRightPlan(t)
		assert.Equal(t, want, s.count("patch"), rule)
	}
}

func TestACustomResourceThatIsOlderThanItsSchemaGetsItsDryRun(t *testing.T) {
	for metadata, want := range map[string]int{
		"generation: 1": 2,
		"generation: 2": apps,
		`generation: 2, managedFields: [{time: "2026-01-01T00:00:00Z"}, {time: "2026-03-01T00:00:00Z", subresource: status}]`: 2,
		`generation: 2, managedFields: [{time: "2026-01-01T00:00:00Z"}, {time: "2026-02-01T00:00:00Z"}]`:                      apps,
		"": apps, // an extension server has the kind
	} {
		s := newScene(t, carts)
		if metadata != "" {
			s.add(t, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/carts.g1.example.com", "{kind: CustomResourceDefinition, metadata: {"+metadata+"}}")
		}
		s.requireRightPlan(t)
		assert.Equal(t, want, s.count("patch"), metadata)
	}
}

func TestACustomResourceWithATransitionRuleGetsItsDryRun(t *testing.T) {
	for rule, want := range map[string]int{"self.size() > 0": 2, "self == oldSelf": 2, "self > oldSelf": apps, "self == oldSelf && self != 'a'": apps} {
		s := newScene(t, carts)
		s.add(t, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/carts.g1.example.com", fmt.Sprintf("{kind: CustomResourceDefinition, metadata: {generation: 1}, "+
			"spec: {versions: [{schema: {openAPIV3Schema: {properties: {data: {x-kubernetes-validations: [{rule: %q}]}}}}}]}}", rule))
		s.requireRightPlan(t)
		assert.Equal(t, want, s.count("patch"), rule)
	}
}

// The server refuses one unchanged object, for a reason that its API does not show.
func TestAnObjectGetsItsDryRunUnlessFluxsOwnHasPassed(t *testing.T) {
	for name, c := range map[string]struct {
		state   string
		applied int
	}{
		"not ready":            {strings.Replace(isReady, "True", "False", 1), apps},
		"still reconciling":    {strings.Replace(isReady, "True", "Unknown", 1), apps},
		"an older generation":  {strings.Replace(isReady, "2", "1", 1), apps},
		"suspended":            {strings.Replace(isReady, "{}", "{suspend: true}", 1), apps},
		"not in its inventory": {isReady, apps - 1},
	} {
		s := newScene(t, configMaps)
		s.addKustomization(t, "apps", c.state, s.inventory()[:c.applied]...)
		s.refuseWith(http.StatusUnprocessableEntity, "patch "+s.pathOf("team-1", fmt.Sprint("app-", apps-1)))
		assert.Len(t, s.plan(t).Failures, 1, name)
	}
}

func TestARefusalOfTheSampleGivesEveryObjectItsDryRun(t *testing.T) {
	s := newScene(t, configMaps)
	s.refuseWith(http.StatusUnprocessableEntity, "patch")
	assert.Len(t, s.plan(t).Failures, apps)
}

func TestASampleThatIsNotPermittedStandsOnlyForItsLike(t *testing.T) {
	s := newScene(t, configMaps)
	s.writable = "team-1"
	s.refuse = func(request string) int {
		switch {
		case strings.HasPrefix(request, "patch /api/v1/namespaces/team-0"):
			return http.StatusForbidden
		case strings.HasPrefix(request, "patch"):
			return http.StatusUnprocessableEntity
		default:
			return 0
		}
	}
	c := s.connect(t, s.workspace(t))
	var manifests []*object.Manifest
	for _, b := range s.before.Objects {
		manifests = append(manifests, live.AsApplied(b).Manifest)
	}
	c.Prepare(t.Context(), manifests)
	for _, o := range manifests[:4] {
		outcome, err := c.DryRun(t.Context(), o, live.OptionsOf(s.before.Objects[0].By))
		require.NoError(t, err)
		assert.Equal(t, o.GetNamespace() == s.writable, outcome.Refusal != nil, o.GetName())
	}
	assert.Equal(t, 1, s.count("patch /api/v1/namespaces/team-0"))
}

func TestNoDryRunIsSkippedIfDiscoveryMissesTheWebhooks(t *testing.T) {
	s := newScene(t, configMaps)
	s.refuseWith(http.StatusServiceUnavailable, "get /apis/admissionregistration.k8s.io/v1")
	s.requireRightPlan(t)
	assert.Equal(t, apps, s.count("patch"))
}

func TestFluxObjectsThatAreReadInTurnAreListed(t *testing.T) {
	s := newScene(t, kindUnderTest{"/apis/kustomize.toolkit.fluxcd.io/v1", "kustomize.toolkit.fluxcd.io/v1", "Kustomization"})
	findAll := func(name string, wantErr error) {
		c := s.connect(t, s.workspace(t))
		for n := range apps {
			_, err := c.Find(t.Context(), object.Ref{Kind: "Kustomization", Namespace: fmt.Sprint("team-", n%2), Name: fmt.Sprint(name, n)})
			require.ErrorIs(t, err, wantErr)
		}
	}
	findAll("app-", nil)
	assert.Equal(t, 1, s.count("list"))
	assert.Equal(t, 2+apps-250, s.count("get "+s.kind.prefix+"/"), "the first two, and those after the first page")

	s.requests = nil
	for n := range 100 {
		delete(s.objects, s.pathOf(fmt.Sprint("team-", n%2), fmt.Sprint("app-", n)))
	}
	findAll("missing-", object.ErrAbsent)
	assert.Equal(t, 2, s.count("get "+s.kind.prefix+"/"), "a whole list also shows what is missing")
}

func TestACommandPaysForDiscoveryOnce(t *testing.T) {
	s := newScene(t, configMaps)
	s.crds = 300
	w := s.workspace(t)
	for range 2 { // as pinning and the preview do
		_, err := predict.Predict(t.Context(), predict.Input{Built: s.after, Live: s.connect(t, w)})
		require.NoError(t, err)
	}
	assert.Equal(t, s.crds, s.count("get /apis/g"))
	assert.Equal(t, 1, s.count("get /version"))
}

// A gateway, such as Teleport or GitLab's agent server, has one URL for all clusters, and routes by the credentials.
func TestClustersAtOneURLDoNotShareTheirDiscovery(t *testing.T) {
	s := newScene(t, configMaps)
	w := s.workspace(t)
	for name, crds := range map[string]int{"without": 0, "with": 1} {
		s.crds = crds
		access, err := w.Connect(t.Context(), s.describedAs(t, name), rulebook.Cluster{})
		require.NoError(t, err)
		served, err := access.Live.APIs(t.Context())
		require.NoError(t, err)
		assert.Equal(t, crds > 0, served.APIs["g0.example.com/v1/Cart"], name)
	}
}

func TestAClusterThatHangsDoesNotHoldUpAnotherAtItsURL(t *testing.T) {
	var arrived, clients sync.WaitGroup
	arrived.Add(throttle.MaxInFlight)
	var requests atomic.Int32
	s := newAPIServer(t)
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) > throttle.MaxInFlight {
			s.ServeHTTP(w, r)
			return
		}
		arrived.Done()
		<-r.Context().Done()
	}))
	defer gateway.Close()
	s.url = gateway.URL

	all, hanging := kinds.All(nil), s.describedAs(t, "hanging")
	ctx, cancel := context.WithCancel(t.Context())
	for range throttle.MaxInFlight {
		clients.Go(func() { _, _ = all.Connect(ctx, hanging, rulebook.Cluster{}) })
	}
	defer clients.Wait()
	defer cancel()
	arrived.Wait()

	w := workspace.New(nil, all, nil)
	defer w.Close()
	access, err := w.Connect(t.Context(), s.describedAs(t, "healthy"), rulebook.Cluster{})
	require.NoError(t, err)
	assert.Empty(t, access.WhyNot)
}

func TestAllConnectionsToAClusterShareOneLimit(t *testing.T) {
	s := newScene(t, configMaps)
	s.latency = 2 * time.Millisecond
	s.refuseWith(http.StatusForbidden, "list")
	var clients sync.WaitGroup
	for range 2 {
		clients.Go(func() { s.requireRightPlan(t) })
	}
	r := s.description(t)
	for range 100 {
		clients.Go(func() {
			_, err := s.kinds.Connect(t.Context(), r, rulebook.Cluster{})
			assert.NoError(t, err)
		})
	}
	clients.Wait()
	assert.LessOrEqual(t, s.peak, throttle.MaxInFlight)
}

func TestAPassing429DoesNotChangeAPlan(t *testing.T) {
	for _, retryAfter := range []string{"", "0"} {
		s := newScene(t, configMaps)
		s.retryAfter = retryAfter
		pending := map[string]bool{
			"get /api/v1/namespaces/kube-system": true, "get /apis/g7.example.com/v1": true,
			"list /api/v1/configmaps": true, "patch " + s.pathOf("team-0", "app-0"): true,
		}
		s.refuse = func(request string) int {
			if !pending[request] {
				return 0
			}
			delete(pending, request)
			return http.StatusTooManyRequests
		}
		s.requireRightPlan(t)
		assert.Empty(t, pending)
		assert.Zero(t, s.count(gets))
	}
}

func TestALasting429IsNamed(t *testing.T) {
	const named = "kept answering 429 Too Many Requests"
	for refused, want := range map[string]string{
		"patch":                       "a check of the objects of Kustomization flux/apps could not run: cannot make a dry run: the API server " + named,
		"get /api/v1/namespaces/team": "cannot read a ConfigMap: the API server " + named,
		"get /apis/g7.":               "cannot list the cluster's APIs: .*too many requests",
		"get /version":                "cannot read the cluster's version: .*too many requests",
	} {
		s := newScene(t, configMaps)
		s.retryAfter = "3600"
		s.refuse = func(request string) int {
			if strings.HasPrefix(request, refused) || strings.HasPrefix(request, "list") {
				return http.StatusTooManyRequests
			}
			return 0
		}
		assert.Regexp(t, want, s.plan(t).Failures, refused)
		assert.LessOrEqual(t, s.count(refused), 2*throttle.MaxInFlight, "only the requests that had begun")
	}

	// An object that does not change fails nothing.
	s := newScene(t, configMaps)
	s.retryAfter = "3600"
	s.after = s.before
	s.refuseWith(http.StatusTooManyRequests, "patch")
	p := s.plan(t)
	assert.Empty(t, p.Failures)
	assert.Empty(t, p.Changes)
	assert.Equal(t, []string{"part of the plan, since the API server " + named + " when asked to make a dry run of a ConfigMap"}, p.Unchecked)

	// Neither is it taken for drift of fluxfleet's own objects.
	_, _, err := predict.CompareOwn(t.Context(), s.connect(t, s.workspace(t)), []*object.Manifest{s.before.Objects[0].Manifest})
	assert.ErrorContains(t, err, named)

	s.refuseWith(http.StatusTooManyRequests, "")
	access, err := s.workspace(t).Connect(t.Context(), s.description(t), rulebook.Cluster{})
	require.NoError(t, err)
	assert.Regexp(t, "cannot reach the cluster: .*too many requests", access.WhyNot)
}
