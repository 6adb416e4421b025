package kube_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// apiServer is a stand-in on loopback that records its requests. It has the older form of discovery, which
// takes a request for each group. It answers a dry run by merging only the manifest's data. tests/e2e has the real server.
type apiServer struct {
	url string
	// objects holds the objects by their paths.
	objects map[string]*object.Manifest
	// refuse returns a status with which to refuse a request, such as "list /api/v1/configmaps", or zero. It is called
	// under the lock.
	refuse     func(request string) int
	retryAfter string
	latency    time.Duration
	// crds is the number of CRDs, each in a group of its own.
	crds int
	// writable is the one namespace, if any, in which an access review succeeds.
	writable string

	mu             sync.Mutex
	requests       []string
	inFlight, peak int
}

func newAPIServer(t *testing.T) *apiServer {
	s := &apiServer{crds: 8, objects: map[string]*object.Manifest{}, refuse: func(string) int { return 0 }}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.url = server.URL
	s.add(t, "/api/v1/namespaces/kube-system", "{apiVersion: v1, kind: Namespace, metadata: {name: kube-system, uid: one}}")
	return s
}

func (s *apiServer) add(t *testing.T, path, manifest string) {
	o, err := object.Parse(manifest)
	require.NoError(t, err)
	s.objects[path] = o
}

// description describes the server as a fleet's cluster.
func (s *apiServer) description(t *testing.T) *stacks.Resolved { return s.describedAs(t, "one") }

func (s *apiServer) describedAs(t *testing.T, name string) *stacks.Resolved {
	kubeconfig := fmt.Sprintf("{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", s.url)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(path, []byte(kubeconfig), 0o600))
	r, err := stacks.Cluster{Kubernetes: &stacks.Kubernetes{Kubeconfig: pulumi.String(path)}}.Resolve(t.Context(), name, stacks.Sources{})
	require.NoError(t, err)
	return r
}

// count returns the number of requests so far that begin with a text.
func (s *apiServer) count(prefix string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(s.requests), func(request string) bool { return !strings.HasPrefix(request, prefix) }))
}

func (s *apiServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	verb := strings.ToLower(r.Method)
	if r.URL.Query().Has("limit") {
		verb = "list"
	}
	s.mu.Lock()
	s.requests = append(s.requests, verb+" "+r.URL.Path)
	status := s.refuse(verb + " " + r.URL.Path)
	s.inFlight++
	s.peak = max(s.peak, s.inFlight)
	s.mu.Unlock()
	time.Sleep(s.latency)
	s.mu.Lock()
	s.inFlight--
	s.mu.Unlock()

	var answer any
	switch {
	case status != 0:
	case verb == "list":
		answer = s.list(r)
	case verb == "patch":
		answer = s.dryRun(r)
	case verb == "post":
		answer = s.review(r)
	case s.objects[r.URL.Path] != nil:
		answer = s.objects[r.URL.Path]
	default:
		answer = s.discoveryAt(r.URL.Path)
	}
	if answer == nil {
		if status == http.StatusTooManyRequests && s.retryAfter != "" {
			w.Header().Set("Retry-After", s.retryAfter)
		}
		http.Error(w, "refused", cmp.Or(status, http.StatusNotFound))
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer)
}

func (s *apiServer) list(r *http.Request) any {
	query := r.URL.Query()
	selector, _ := labels.Parse(query.Get("labelSelector"))
	var items []*object.Manifest
	for _, at := range slices.Sorted(maps.Keys(s.objects)) {
		o, collection := s.objects[at], path.Dir(at)
		isInScope := collection == r.URL.Path || strings.Replace(collection, "/namespaces/"+o.GetNamespace(), "", 1) == r.URL.Path
		if isInScope && at > query.Get("continue") && selector.Matches(labels.Set(o.GetLabels())) {
			items = append(items, o)
		}
		if limit, _ := strconv.Atoi(query.Get("limit")); limit > 0 && len(items) == limit {
			return map[string]any{"kind": "List", "metadata": map[string]any{"continue": at}, "items": items}
		}
	}
	return map[string]any{"kind": "List", "items": items}
}

func (s *apiServer) review(r *http.Request) any {
	var review authorizationv1.SelfSubjectAccessReview
	_ = json.NewDecoder(r.Body).Decode(&review)
	review.Status.Allowed = s.writable != "" && review.Spec.ResourceAttributes.Namespace == s.writable
	return review
}

func (s *apiServer) dryRun(r *http.Request) any {
	applied := new(object.Manifest)
	_ = json.NewDecoder(r.Body).Decode(applied)
	if s.objects[r.URL.Path] == nil {
		return applied
	}
	merged := s.objects[r.URL.Path].DeepCopy()
	merged.Object["data"] = applied.Object["data"]
	return merged
}

func (s *apiServer) discoveryAt(path string) any {
	resource := func(kind string, isNamespaced bool) metav1.APIResource {
		return metav1.APIResource{Name: strings.ToLower(kind) + "s", Kind: kind, Namespaced: isNamespaced, Verbs: []string{"list", "delete"}}
	}
	groups := map[string][]metav1.APIResource{
		"admissionregistration.k8s.io/v1": {resource("ValidatingWebhookConfiguration", false), resource("MutatingWebhookConfiguration", false)},
		"apiextensions.k8s.io/v1":         {resource("CustomResourceDefinition", false)},
		"kustomize.toolkit.fluxcd.io/v1":  {resource("Kustomization", true)},
	}
	for n := range s.crds {
		groups[fmt.Sprintf("g%d.example.com/v1", n)] = []metav1.APIResource{resource("Cart", true)}
	}
	switch groupVersion := strings.TrimPrefix(path, "/apis/"); {
	case path == "/version":
		return map[string]string{"gitVersion": "v1.34.0"}
	case path == "/api":
		return metav1.APIVersions{Versions: []string{"v1"}}
	case path == "/api/v1":
		return metav1.APIResourceList{GroupVersion: "v1", APIResources: []metav1.APIResource{resource("ConfigMap", true), resource("Namespace", false)}}
	case path == "/apis":
		var list metav1.APIGroupList
		for groupVersion := range groups {
			version := metav1.GroupVersionForDiscovery{GroupVersion: groupVersion, Version: "v1"}
			list.Groups = append(list.Groups, metav1.APIGroup{Name: strings.TrimSuffix(groupVersion, "/v1"), Versions: []metav1.GroupVersionForDiscovery{version}})
		}
		return list
	case groups[groupVersion] != nil:
		return metav1.APIResourceList{GroupVersion: groupVersion, APIResources: groups[groupVersion]}
	default:
		return nil
	}
}
