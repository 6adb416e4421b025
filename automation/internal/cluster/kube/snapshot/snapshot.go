// Package snapshot reads a cluster's objects with few requests, by listing each resource in each namespace at most once.
package snapshot

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/pager"
)

// Snapshot holds the lists that have been read so far. They are from different moments. It is not safe for concurrent use.
type Snapshot struct {
	api   dynamic.Interface
	lists map[scope]list
}

// Objects holds objects by name.
type Objects map[string]*unstructured.Unstructured

type scope struct {
	resource  schema.GroupVersionResource
	namespace string
}

type list struct {
	objects Objects
	err     error
}

// New returns an empty snapshot of a cluster.
func New(api dynamic.Interface) *Snapshot { return &Snapshot{api: api, lists: map[scope]list{}} }

// List returns the objects of a resource in a namespace, or the error of the first attempt to list them. A resource whose
// CRD is not installed has no objects.
func (s *Snapshot) List(ctx context.Context, resource schema.GroupVersionResource, namespace string) (Objects, error) {
	key := scope{resource, namespace}
	if result, isListed := s.lists[key]; isListed {
		return result.objects, result.err
	}
	objects, err := s.listPages(ctx, resource, namespace)
	if apierrors.IsNotFound(err) && resource.Resource == "ocirepositories" { // Flux 2.5 serves only the beta version
		resource.Version = "v1beta2"
		objects, err = s.listPages(ctx, resource, namespace)
	}
	if apierrors.IsNotFound(err) {
		err = nil
	}
	s.lists[key] = list{objects, err}
	return objects, err
}

// listPages reads a list in pages of 500, so that no request runs into its timeout. With an error, it returns no objects.
func (s *Snapshot) listPages(ctx context.Context, resource schema.GroupVersionResource, namespace string) (Objects, error) {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return s.api.Resource(resource).Namespace(namespace).List(ctx, options)
	})
	objects := Objects{}
	err := pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		object := item.(*unstructured.Unstructured)
		objects[object.GetName()] = object
		return nil
	})
	if err != nil {
		return Objects{}, err
	}
	return objects, nil
}
