package fluxclient

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/managedfields"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/kube/fluxstatus"
	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/kube/snapshot"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

const (
	namespace   = "flux-system"
	oldCommit   = "1111111111111111"
	newCommit   = "2222222222222222"
	oldRevision = "main@sha1:" + oldCommit
	newRevision = "main@sha1:" + newCommit
)

// The objects of a new fakeCluster. The inventory of apps holds nested, and that of nested holds web.
var (
	controller = ref{"Deployment", namespace, "kustomize-controller"}
	source     = ref{fluxapi.GitRepository, namespace, "platform"}
	infra      = ref{fluxapi.Kustomization, namespace, "platform-infra"}
	apps       = ref{fluxapi.Kustomization, namespace, "platform-apps"}
	nested     = ref{fluxapi.Kustomization, "team", "nested"}
	web        = ref{"Deployment", "team", "web"}
)

// gateways is a custom resource, which the package can find only through its mapper.
var gateways = schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "gateways"}

type fields = map[string]any

// fakeCluster is a stand-in for a cluster: client-go's fake dynamic client, with field management for server-side
// apply. No controller runs, so each test writes the statuses that Flux would.
type fakeCluster struct {
	Client
	t       *testing.T
	fake    *dynamicfake.FakeDynamicClient
	tracker clienttesting.ObjectTracker
	want    health.Want
}

// newFakeCluster returns a cluster that is healthy at newCommit, and wants that commit.
func newFakeCluster(t *testing.T) *fakeCluster {
	scheme := runtime.NewScheme()
	listKinds := map[schema.GroupVersionResource]string{}
	for _, kind := range []string{fluxapi.GitRepository, fluxapi.Kustomization, fluxapi.HelmRelease,
		fluxapi.OCIRepository, fluxapi.HelmRepository, fluxapi.HelmChart, fluxapi.ExternalArtifact, fluxapi.ArtifactGenerator,
		"Deployment", "StatefulSet", "DaemonSet", "Pod", "ConfigMap", "Secret"} {
		resource, _ := snapshot.ResourceOf(kind)
		listKinds[resource] = kind + "List"
		scheme.AddKnownTypeWithName(resource.GroupVersion().WithKind(kind), new(unstructured.Unstructured))
		scheme.AddKnownTypeWithName(resource.GroupVersion().WithKind(kind+"List"), new(unstructured.UnstructuredList))
	}
	listKinds[schema.GroupVersionResource{Group: fluxapi.SourceGroup, Version: "v1beta2", Resource: "ocirepositories"}] = "OCIRepositoryList"
	listKinds[gateways] = "GatewayList"
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.AddSpecific(gateways.GroupVersion().WithKind("Gateway"), gateways, gateways, meta.RESTScopeNamespace)
	fake := dynamicfake.NewSimpleDynamicClientWithCustomListKinds(scheme, listKinds)
	tracker := clienttesting.NewFieldManagedObjectTracker(scheme, unstructured.UnstructuredJSONScheme, managedfields.NewDeducedTypeConverter())
	fake.PrependReactor("*", "*", clienttesting.ObjectReaction(tracker))
	fake.PrependWatchReactor("*", clienttesting.DefaultWatchReactor(nil, errors.New("this account may not watch")))

	c := &fakeCluster{Client: New(fake, mapper), t: t, fake: fake, tracker: tracker, want: health.Want{
		Namespace:   namespace,
		Controllers: []string{controller.Name},
		Revisions:   map[string]string{"platform": newCommit},
		Syncs: gitops.Syncs{"platform": {
			Git: new(gitops.Git), Namespace: namespace, ObjectName: source.Name,
			Kustomizations: map[string]gitops.Kustomization{"infra": {ObjectName: infra.Name}, "apps": {ObjectName: apps.Name}},
		}},
	}}
	c.addDeployment(controller)
	c.addDeployment(web)
	c.add(source, fields{"status": fields{"artifact": fields{"revision": newRevision}}})
	c.setConditions(source, ready)
	c.addKustomization(infra)
	c.addKustomization(apps, nested)
	c.addKustomization(nested, web)
	return c
}

func (c *fakeCluster) add(r ref, content fields) {
	resource, _ := snapshot.ResourceOf(r.Kind)
	o := &unstructured.Unstructured{Object: content}
	o.SetGroupVersionKind(resource.GroupVersion().WithKind(r.Kind))
	o.SetNamespace(r.Namespace)
	o.SetName(r.Name)
	o.SetUID(types.UID(r.String()))
	o.SetGeneration(1)
	require.NoError(c.t, c.tracker.Add(o))
}

func (c *fakeCluster) addDeployment(r ref) {
	one := int64(1)
	c.add(r, fields{
		"spec": fields{"replicas": one, "selector": fields{"matchLabels": fields{"app": r.Name}}},
		"status": fields{
			"observedGeneration": one, "replicas": one, "updatedReplicas": one, "readyReplicas": one, "availableReplicas": one,
			"conditions": []any{fields{"type": "Available", "status": "True"}},
		},
	})
}

func (c *fakeCluster) addKustomization(r ref, inventory ...ref) {
	c.add(r, fields{
		"metadata": fields{"finalizers": []any{"finalizers.fluxcd.io"}},
		"spec":     fields{"sourceRef": fields{"kind": source.Kind, "namespace": source.Namespace, "name": source.Name}},
		"status":   fields{"lastAppliedRevision": newRevision, "lastAttemptedRevision": newRevision},
	})
	c.setConditions(r, ready)
	c.setInventory(r, inventory...)
}

func (c *fakeCluster) get(r ref) *unstructured.Unstructured {
	resource, _ := snapshot.ResourceOf(r.Kind)
	o, err := c.tracker.Get(resource, r.Namespace, r.Name)
	require.NoError(c.t, err)
	return o.(*unstructured.Unstructured)
}

func (c *fakeCluster) delete(r ref) {
	resource, _ := snapshot.ResourceOf(r.Kind)
	require.NoError(c.t, c.tracker.Delete(resource, r.Namespace, r.Name))
}

// set changes the field at a dotted path, and leaves the object's managed fields as they are.
func (c *fakeCluster) set(r ref, path string, value any) {
	o := c.get(r)
	require.NoError(c.t, unstructured.SetNestedField(o.Object, value, strings.Split(path, ".")...))
	c.delete(r)
	require.NoError(c.t, c.tracker.Add(o))
}

// condition is a status condition for generation 1.
type condition struct{ conditionType, status, reason, message string }

const conditionReconciling = fluxstatus.Reconciling

var ready = condition{fluxstatus.Ready, "True", "Succeeded", ""}

func failed(reason, message string) condition {
	return condition{fluxstatus.Ready, "False", reason, message}
}

func (c *fakeCluster) setConditions(r ref, conditions ...condition) {
	var list []any
	for _, entry := range conditions {
		list = append(list, fields{
			"type": entry.conditionType, "status": entry.status, "reason": entry.reason, "message": entry.message, "observedGeneration": int64(1),
		})
	}
	c.set(r, "status.conditions", list)
}

func (c *fakeCluster) setInventory(r ref, objects ...ref) {
	entries := []any{}
	for _, o := range objects {
		resource, _ := snapshot.ResourceOf(o.Kind)
		entries = append(entries, fields{"id": fmt.Sprintf("%s_%s_%s_%s", o.Namespace, o.Name, resource.Group, o.Kind), "v": resource.Version})
	}
	c.set(r, "status.inventory.entries", entries)
}

func (c *fakeCluster) editSync(edit func(*gitops.Sync)) {
	sync := c.want.Syncs["platform"]
	edit(&sync)
	c.want.Syncs["platform"] = sync
}

// failRequests makes each request with a verb fail for a resource, such as kustomizations.
func (c *fakeCluster) failRequests(verb, resource string, err error) {
	c.fake.PrependReactor(verb, resource, func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, err })
}

// handleRequests plays Flux, and marks the objects' latest reconcile requests as handled.
func (c *fakeCluster) handleRequests(objects ...ref) {
	for _, r := range objects {
		c.set(r, "status.lastHandledReconcileAt", c.get(r).GetAnnotations()[fluxapi.RequestedAtAnnotation])
	}
}

// reconcileRequests returns the name of the object of each reconcile request, in order.
func (c *fakeCluster) reconcileRequests() []string {
	var names []string
	for _, action := range c.fake.Actions() {
		patch, isPatch := action.(clienttesting.PatchAction)
		if !isPatch {
			continue
		}
		var body fluxObject
		require.NoError(c.t, json.Unmarshal(patch.GetPatch(), &body))
		if body.Annotations[fluxapi.RequestedAtAnnotation] != "" {
			names = append(names, patch.GetName())
		}
	}
	return names
}

func (c *fakeCluster) isSuspended(r ref) bool {
	suspended, _, _ := unstructured.NestedBool(c.get(r).Object, "spec", "suspend")
	return suspended
}

func (c *fakeCluster) checkOnce() health.Report { return c.HealthCheck(c.want)(c.t.Context()) }
