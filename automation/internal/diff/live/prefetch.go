package live

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fluxfleet/fluxfleet/automation/internal/await"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/automation/internal/throttle"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// The lists in this file only save requests. Whatever they fail to find is read with a get, so their errors are ignored.

const (
	// manyObjects is how many objects of a kind make a list worthwhile. Fewer take one round of requests anyway.
	manyObjects = throttle.MaxInFlight
	// maxOthersPerObject ends a list that returns mostly objects that are not wanted.
	maxOthersPerObject = 10
	// maxSelectedOwners is how many Kustomizations a label selector names. The server compares each object with each.
	maxSelectedOwners = 100
	// getsBeforeList is how many objects of one of Flux's kinds are read singly.
	getsBeforeList = 2
)

// PrepareApplied calls Prepare with what some Kustomizations, and those nested in them, have applied. That is mostly what
// they are about to apply, and can be read while their folders are still being built.
func (c *Cluster) PrepareApplied(ctx context.Context, kustomizations []*object.Manifest) {
	var applied []*object.Manifest
	seen := map[object.Ref]bool{}
	for queue := slices.Clone(kustomizations); len(queue) > 0; queue = queue[1:] {
		if !object.Is(queue[0], fluxapi.Kustomization) || seen[object.RefOf(queue[0])] {
			continue
		}
		seen[object.RefOf(queue[0])] = true
		k, err := c.Get(ctx, queue[0])
		if err != nil || object.KustomizationSpecOf(k).KubeConfig != nil {
			continue
		}
		entries := Inventory(k)
		for _, entry := range entries {
			entry.SetLabels(map[string]string{fluxapi.KustomizationNameLabel: k.GetName()})
		}
		applied = append(applied, entries...)
		queue = append(queue, entries...)
	}
	c.Prepare(ctx, applied)
}

// Prepare takes the objects that are about to get dry runs, with the labels that Flux adds. For each kind of which
// there are many, it reads them with lists, and finds out whether the unchanged ones can do without a dry run.
func (c *Cluster) Prepare(ctx context.Context, objects []*object.Manifest) {
	byKind := map[*resource][]*object.Manifest{}
	for _, o := range objects {
		if r, _ := c.resourceOf(ctx, o.GroupVersionKind()); r != nil {
			byKind[r] = append(byKind[r], o)
		}
	}
	maps.DeleteFunc(byKind, func(_ *resource, objects []*object.Manifest) bool { return len(objects) < manyObjects })
	if len(byKind) == 0 {
		return
	}
	kinds := slices.Collect(maps.Keys(byKind))
	var shortcuts sync.WaitGroup
	shortcuts.Go(func() { c.findShortcuts(ctx, kinds) })
	await.Each(kinds, throttle.MaxInFlight, func(_ int, r *resource) { c.prefetch(ctx, r, byKind[r]) })
	shortcuts.Wait()
}

// prefetch reads objects of one kind with one list or, if the account may list only some namespaces, with one for each.
func (c *Cluster) prefetch(ctx context.Context, r *resource, objects []*object.Manifest) {
	byNamespace := map[string][]*object.Manifest{}
	for _, o := range objects {
		namespace := r.scoped(o.GetNamespace())
		byNamespace[namespace] = append(byNamespace[namespace], o)
	}
	if len(byNamespace) > 1 {
		if err := c.listWanted(ctx, r, "", objects); !apierrors.IsForbidden(err) {
			return
		}
	}
	await.Each(slices.Collect(maps.Keys(byNamespace)), throttle.MaxInFlight, func(_ int, namespace string) {
		_ = c.listWanted(ctx, r, namespace, byNamespace[namespace])
	})
}

// listWanted lists what the Kustomizations of some objects have applied, and keeps only those objects.
func (c *Cluster) listWanted(ctx context.Context, r *resource, namespace string, objects []*object.Manifest) error {
	wanted, owners := map[string]bool{}, map[string]bool{}
	for _, o := range objects {
		key := r.keyOf(o.GetNamespace(), o.GetName())
		if _, isKnown := c.known.Load(key); !isKnown {
			wanted[key] = true
			owners[object.OwnerOf(o).Name] = true
		}
	}
	if len(wanted) < manyObjects {
		return nil
	}
	selector := fluxapi.KustomizationNameLabel
	if len(owners) <= maxSelectedOwners {
		selector += " in (" + strings.Join(slices.Sorted(maps.Keys(owners)), ",") + ")"
	}
	allowance := len(wanted) * (1 + maxOthersPerObject)
	return c.listPages(ctx, r, namespace, selector, func(page []*object.Manifest, _ bool) bool {
		for _, live := range page {
			if key := r.keyOf(live.GetNamespace(), live.GetName()); wanted[key] {
				delete(wanted, key)
				c.known.LoadOrStore(key, live)
			}
		}
		allowance -= pageSize
		return len(wanted) > 0 && allowance > 0
	})
}

// fluxKind is the state of the reads of one of Flux's kinds. A build reads those one after the other, as it finds them.
type fluxKind struct {
	gets       atomic.Int32
	list       sync.Once
	isComplete bool
}

// listIfOftenRead counts a read of one of Flux's objects. Once there have been a few, it reads the first page of its kind
// in all namespaces. It reports whether every object of the kind is known.
func (c *Cluster) listIfOftenRead(ctx context.Context, r *resource) bool {
	kind, _ := c.fluxKinds.Get(r.String(), func() (*fluxKind, error) { return new(fluxKind), nil })
	if kind.gets.Add(1) <= getsBeforeList {
		return false
	}
	kind.list.Do(func() {
		_ = c.listPages(ctx, r, "", "", func(page []*object.Manifest, isLast bool) bool {
			for _, live := range page {
				c.known.LoadOrStore(r.keyOf(live.GetNamespace(), live.GetName()), live)
			}
			kind.isComplete = isLast
			return false
		})
	})
	return kind.isComplete
}
