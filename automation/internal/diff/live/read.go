package live

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/fluxfleet/fluxfleet/automation/internal/await"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/automation/internal/throttle"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// Get returns the live version of an object. Its error may match object.ErrAbsent or object.ErrUnreadable. Any other
// error has no text from the server, which would quote a name that may contain a secret.
func (c *Cluster) Get(ctx context.Context, o *object.Manifest) (*object.Manifest, error) {
	return c.get(ctx, o.GroupVersionKind(), o.GetNamespace(), o.GetName())
}

func (c *Cluster) get(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) (*object.Manifest, error) {
	r, err := c.resourceOf(ctx, kind)
	if err != nil {
		return nil, err
	}
	if r == nil || r.isNamespaced && namespace == "" || !isAddressable(r.scoped(namespace), name) {
		return nil, object.ErrAbsent
	}
	key := r.keyOf(namespace, name)
	return c.objects.Get(key, func() (*object.Manifest, error) {
		isListed := fluxapi.Is(r.Group, r.kind, r.kind) && c.listIfOftenRead(ctx, r)
		if live, isKnown := c.known.Load(key); isKnown {
			return live.(*object.Manifest), nil
		}
		if isListed {
			return nil, object.ErrAbsent
		}
		action := "read a " + r.kind
		live, err := attempt(&c.overload, action, func() (*object.Manifest, error) {
			return c.client.Resource(r.GroupVersionResource).Namespace(r.scoped(namespace)).Get(ctx, name, metav1.GetOptions{})
		})
		if err == nil {
			c.known.Store(key, live)
		}
		return live, classify(err, action)
	})
}

// keyOf identifies an object among those that have been read.
func (r *resource) keyOf(namespace, name string) string {
	return strings.Join([]string{r.Group, r.Version, r.Resource, r.scoped(namespace), name}, "/")
}

// isAddressable reports whether a namespace, which may be empty, and a name can be part of a request's path.
func isAddressable(namespace, name string) bool {
	return name != "" && len(rest.IsValidPathSegmentName(name)) == 0 && len(rest.IsValidPathSegmentName(namespace)) == 0
}

func kindOf(kind string) schema.GroupVersionKind {
	if kind == "ConfigMap" || kind == "Secret" {
		return schema.GroupVersionKind{Version: "v1", Kind: kind}
	}
	if kind == "Deployment" {
		return schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: kind}
	}
	return schema.FromAPIVersionAndKind(fluxapi.APIVersion(kind), kind)
}

// Find implements diff.Cluster. It also finds a Deployment.
func (c *Cluster) Find(ctx context.Context, ref object.Ref) (*object.Manifest, error) {
	return c.get(ctx, kindOf(ref.Kind), ref.Namespace, ref.Name)
}

// FindAll implements diff.Cluster.
func (c *Cluster) FindAll(ctx context.Context, kind string) ([]*object.Manifest, error) {
	return c.List(ctx, kindOf(kind), "")
}

// List returns the objects of a kind in a namespace, or in all. Its error may match object.ErrUnreadable.
func (c *Cluster) List(ctx context.Context, kind schema.GroupVersionKind, namespace string) ([]*object.Manifest, error) {
	r, err := c.resourceOf(ctx, kind)
	if r == nil {
		return nil, err
	}
	return c.lists.Get(fmt.Sprintln(r.GroupVersionResource, namespace), func() ([]*object.Manifest, error) {
		action := "list the objects of kind " + r.kind
		objects, err := attempt(&c.overload, action, func() ([]*object.Manifest, error) { return c.listAll(ctx, r, namespace) })
		if apierrors.IsNotFound(err) {
			return nil, nil
		}
		return objects, classify(err, action)
	})
}

// Contents returns what is deleted with a Namespace. It leaves out what Kubernetes makes by itself, what belongs to
// another object, and the kinds that cannot be listed.
func (c *Cluster) Contents(ctx context.Context, namespace string) ([]*object.Manifest, error) {
	s, err := c.discovered(ctx)
	if err != nil {
		return nil, err
	}
	var kinds []schema.GroupVersionKind
	for _, versions := range s.kinds {
		if r := versions[0]; r.isNamespaced && r.isDeletable && !slices.Contains([]string{"Event", "Endpoints", "Lease"}, r.kind) {
			kinds = append(kinds, r.groupVersionKind())
		}
	}
	lists := make([][]*object.Manifest, len(kinds))
	await.Each(kinds, throttle.MaxInFlight, func(n int, kind schema.GroupVersionKind) { lists[n], _ = c.List(ctx, kind, namespace) })
	contents := slices.DeleteFunc(slices.Concat(lists...), func(o *object.Manifest) bool {
		isBuiltIn := o.GetKind() == "ServiceAccount" && o.GetName() == "default" || o.GetKind() == "ConfigMap" && o.GetName() == "kube-root-ca.crt"
		return isBuiltIn || len(o.GetOwnerReferences()) > 0
	})
	slices.SortFunc(contents, func(a, b *object.Manifest) int {
		return strings.Compare(object.NameOf(a)+" "+a.GetAPIVersion(), object.NameOf(b)+" "+b.GetAPIVersion())
	})
	return contents, nil
}

// Inventory returns the objects that a live Kustomization has applied, with only their kinds and names.
func Inventory(k *object.Manifest) []*object.Manifest {
	var objects []*object.Manifest
	for _, ref := range fluxapi.InventoryOf(k.Object).Objects() {
		o := new(object.Manifest)
		o.SetGroupVersionKind(schema.GroupVersionKind{Group: ref.Group, Version: ref.Version, Kind: ref.Kind})
		o.SetNamespace(ref.Namespace)
		o.SetName(ref.Name)
		objects = append(objects, o)
	}
	return objects
}
