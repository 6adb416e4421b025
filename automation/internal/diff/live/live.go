// Package live reads a cluster's objects, and asks its API server what applying a manifest would do. Every write
// that it sends is a dry run.
package live

import (
	"context"
	"fmt"
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/automation/internal/memo"
)

// Cluster is a connection to an API server. It reads each object once, and callers must not change what it returns.
// It is safe for concurrent use.
type Cluster struct {
	config    *rest.Config
	client    dynamic.Interface
	discovery *discovery.DiscoveryClient
	overload  overload

	// shared may be nil. sharedAs is the cluster's key in it.
	shared   *Discoveries
	sharedAs string
	served   memo.Cache[*served]

	objects memo.Cache[*object.Manifest]
	// known holds the objects that a get or a list has returned, by the keys of objects.
	known       sync.Map
	lists       memo.Cache[[]*object.Manifest]
	fluxKinds   memo.Cache[*fluxKind]
	permissions memo.Cache[bool]

	// shortcuts holds a *shortcut for each schema.GroupVersionKind whose objects may do without a dry run.
	shortcuts sync.Map
	admission memo.Cache[[]admissionv1.RuleWithOperations]
	// passed holds, for each Kustomization, the IDs of the objects whose latest dry runs by Flux have passed.
	passed memo.Cache[map[string]bool]
}

// New returns a connection. It does not use the network. The config must limit and retry the requests, as package
// throttle does.
func New(config *rest.Config) (*Cluster, error) {
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	c := &Cluster{config: config}
	c.client, err = dynamic.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	c.discovery, err = discovery.NewDiscoveryClientForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	return c, nil
}

// clientFor returns a client that acts as a service account or, for a zero one, as this account.
func (c *Cluster) clientFor(ctx context.Context, account object.Ref) (dynamic.Interface, error) {
	if account.Name == "" {
		return c.client, nil
	}
	isAllowed, err := c.may(ctx, "impersonate", corev1.SchemeGroupVersion.WithResource("serviceaccounts"), account.Namespace)
	if err != nil {
		return nil, err
	}
	if !isAllowed {
		return nil, errCannotImpersonate
	}
	config := rest.CopyConfig(c.config)
	config.Impersonate = rest.ImpersonationConfig{UserName: fmt.Sprintf("system:serviceaccount:%s:%s", account.Namespace, account.Name)}
	return dynamic.NewForConfig(config)
}

// may reports whether this account has a permission.
func (c *Cluster) may(ctx context.Context, verb string, resource schema.GroupVersionResource, namespace string) (bool, error) {
	return c.permissions.Get(fmt.Sprintln(verb, resource, namespace), func() (bool, error) {
		review := &object.Manifest{Object: map[string]any{
			"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview",
			"spec": map[string]any{"resourceAttributes": map[string]any{
				"verb": verb, "group": resource.Group, "resource": resource.Resource, "namespace": namespace,
			}},
		}}
		reviews := schema.GroupVersionResource{Group: "authorization.k8s.io", Version: "v1", Resource: "selfsubjectaccessreviews"}
		const action = "check this account's permissions"
		answer, err := attempt(&c.overload, action, func() (*object.Manifest, error) {
			return c.client.Resource(reviews).Create(ctx, review, metav1.CreateOptions{}) // this stores nothing
		})
		if apierrors.IsForbidden(err) {
			return false, nil
		}
		if err != nil {
			return false, classify(err, action)
		}
		isAllowed, _, _ := unstructured.NestedBool(answer.Object, "status", "allowed")
		return isAllowed, nil
	})
}
