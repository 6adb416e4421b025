// Package diff builds a revision as kustomize-controller would, with one cluster's values, and reports what would
// make that fail. Its subpackages read the sources, render the charts, and predict what applying the result changes.
package diff

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/folder"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/source"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/amazon"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// maxKustomizations bounds the number of nested Kustomizations, so that a repository that refers to itself
// cannot make a build run forever.
const maxKustomizations = 2000

// Input is what a rollout would give one cluster.
type Input struct {
	// Managed are the objects that fluxfleet writes: the sources, the Kustomizations, and the ConfigMaps and Secrets
	// with their values. Leaving names those that it deletes.
	Managed []*object.Manifest
	Leaving []object.Ref
	// Syncs have literal inputs. Pinned holds the revisions of those that the run pins, by sync.
	Syncs  gitops.Syncs
	Pinned map[string]source.Checkout
	// Pins holds those of nested sources. It may be nil.
	Pins source.Pins
	// AsFetched builds a source that follows at the revision that the cluster has fetched, rather than at its latest.
	AsFetched bool
	// Cluster is nil if the cluster's objects cannot be read.
	Cluster Cluster
	// AWS is the cluster's access to ECR and CodeCommit.
	AWS amazon.Access
	// Flux describes the cluster's controllers.
	Flux Flux

	// Supplied names the variables that will have a value, which is not known yet.
	Supplied []string
	// Lenient allows a ${name} that has no value.
	Lenient bool
	// MultiTenancy is true if Flux objects must stay in their configuration's namespace, as on AKS with multi-tenancy.
	MultiTenancy bool
}

// Cluster reads live objects of the kinds that an object.Ref can have. The caller must not change them.
type Cluster interface {
	// Find returns one object. Its error may match object.ErrAbsent or object.ErrUnreadable.
	Find(ctx context.Context, ref object.Ref) (*object.Manifest, error)
	// FindAll returns the objects of a kind in every namespace. Its error may match object.ErrUnreadable.
	FindAll(ctx context.Context, kind string) ([]*object.Manifest, error)
}

// Result is everything that one cluster's Kustomizations would apply.
type Result struct {
	// Objects share their manifests with the results of other clusters and revisions, so nobody may change one in place.
	Objects []object.Built
	// Managed are fluxfleet's own objects, as in the Input.
	Managed []*object.Manifest
	// Kustomizations are those whose folders were built, including nested ones.
	Kustomizations []object.Built
	// Folders holds what kustomize made of each of those.
	Folders map[object.Ref]*Folder
	// Releases holds the HelmReleases as the cluster will have them, by name. Sources reads their charts.
	Releases map[string]object.Built
	Sources  source.Reader
	// Unpredictable says why a folder that Flux may be able to build can never be built here, by its Kustomization.
	Unpredictable map[object.Ref]string
	// Unbuilt holds the masked names of the objects that could not be built, by their Kustomization's name.
	Unbuilt map[string][]string
	// HashedSecrets are the Secrets whose names end in a hash of decrypted values. They have a stand-in for it.
	HashedSecrets []HashedSecret
	// SecretUses says where secrets were substituted.
	SecretUses redact.Uses

	// Failures are the problems that would break the rollout. Each names the file and the remedy.
	Failures []Failure
	// Unchecked says what could not be built, and Warnings what was built but is probably not as intended.
	Unchecked, Warnings []string
	// Follows names the sources that Flux updates without a run, each with the revision that was built.
	Follows []string
	// IsComplete says that every Kustomization that applies something to the cluster was built.
	IsComplete bool

	finder *finder
}

// HashedSecret is a generated Secret with encrypted values.
type HashedSecret struct {
	object.Built
	// Hash is the stand-in at the end of its name.
	Hash string
}

// Failure is a problem that Flux would have.
type Failure struct {
	Text   string
	Origin object.Origin
	// Missing is set if the problem is an object that does not exist, and that something else could still create.
	Missing object.Ref
}

// Roots returns fluxfleet's own Kustomizations.
func (r Result) Roots() []*object.Manifest {
	return slices.DeleteFunc(slices.Clone(r.Managed), func(o *object.Manifest) bool { return !object.Is(o, fluxapi.Kustomization) })
}

// Has reports whether the build has a manifest of one of Flux's objects, or of a ConfigMap or a Secret.
func (r Result) Has(ref object.Ref) bool {
	_, exists := r.finder.built[ref]
	return exists
}

// AfterRun returns the objects of one of Flux's kinds that the cluster will have. If its error matches
// object.ErrUnreadable, they are only those of the build.
func (r Result) AfterRun(ctx context.Context, kind string) ([]*object.Manifest, error) {
	objects, err := r.finder.staying(ctx, kind)
	for ref, built := range r.finder.built {
		if ref.Kind == kind {
			objects = append(objects, built.Manifest)
		}
	}
	return objects, err
}

// Builder downloads each source and builds each folder once, for all clusters. It is safe for concurrent use.
type Builder struct {
	// Sources must be set. The results use it until its Close.
	Sources *source.Store

	once    sync.Once
	folders *folder.Builder
	objects *objectCache
}

// build is the state of one call to Build.
type build struct {
	Input
	folders *folder.Builder
	objects *objectCache
	finder  *finder
	result  Result
	// pending are the Kustomizations that have yet to be built.
	pending []*task
	count   int
}

// task is a Kustomization to build.
type task struct {
	object.Built
	// awaited is the object that the last attempt needed, and that another Kustomization may still produce.
	awaited object.Ref
}

// Build builds fluxfleet's own Kustomizations, and then the Kustomizations that they apply, to any depth. An error
// means that this machine or the cluster failed. Problems in the manifests are in the result.
func (b *Builder) Build(ctx context.Context, in Input) (Result, error) {
	b.once.Do(func() {
		b.folders = folder.NewBuilder()
		b.objects = newObjectCache()
	})
	s := &build{Input: in, folders: b.folders, objects: b.objects, finder: newFinder(in)}
	s.result = Result{
		Managed: in.Managed, Folders: map[object.Ref]*Folder{}, Releases: map[string]object.Built{},
		Unpredictable: map[object.Ref]string{}, Unbuilt: map[string][]string{}, IsComplete: true, finder: s.finder,
	}
	s.result.Sources = source.Reader{Store: b.Sources, Finder: s.finder, Syncs: in.Syncs, Pinned: in.Pinned, Pins: in.Pins, AsFetched: in.AsFetched, AWS: in.AWS}
	for _, k := range s.result.Roots() {
		s.enqueue(object.Built{Manifest: k})
	}
	for len(s.pending) > 0 {
		if err := s.buildPending(ctx); err != nil {
			return Result{}, err
		}
		if err := s.enqueueUnmanaged(ctx); err != nil {
			return Result{}, err
		}
	}
	s.finder.isBuildDone = true
	if err := s.checkReferences(ctx); err != nil {
		return Result{}, err
	}
	s.result.Failures = slices.Compact(s.result.Failures)
	slices.Sort(s.result.Follows)
	s.result.Follows = slices.Compact(s.result.Follows)
	s.result.SecretUses = s.result.SecretUses.With(redact.Uses{}) // removes duplicates
	return s.result, nil
}

func (s *build) enqueue(k object.Built) {
	s.count++
	switch {
	case s.count <= maxKustomizations:
		s.pending = append(s.pending, &task{Built: k})
	case s.count == maxKustomizations+1:
		s.result.IsComplete = false
		s.fail(object.Pinned, "more than %d Kustomizations are nested; split the repository over several syncs or clusters", maxKustomizations)
	}
}

// buildPending builds each Kustomization after those that produce its source and its values.
func (s *build) buildPending(ctx context.Context) error {
	for len(s.pending) > 0 {
		round := s.pending
		s.pending = nil
		var waiting []*task
		for _, t := range round {
			// An ExternalArtifact is never in the build, so only another attempt shows whether its generator is.
			isStillMissing := t.awaited.Name != "" && t.awaited.Kind != fluxapi.ExternalArtifact && !s.finder.isSettled(t.awaited)
			if isStillMissing {
				waiting = append(waiting, t)
				continue
			}
			err := s.buildKustomization(ctx, t.Built)
			if pending, isPending := errors.AsType[pendingError](err); isPending {
				t.awaited = object.Ref(pending)
				waiting = append(waiting, t)
			} else if err != nil {
				return err
			}
		}
		s.pending = append(waiting, s.pending...)
		if len(waiting) == len(round) {
			if err := s.stopWaiting(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// stopWaiting takes some of the awaited objects as the cluster has them, because every Kustomization is waiting.
func (s *build) stopWaiting(ctx context.Context) error {
	progressed := false
	for _, t := range s.pending {
		isFinal, err := s.finder.settleIfFinal(ctx, t.awaited)
		if err != nil {
			return err
		}
		progressed = progressed || isFinal
	}
	if !progressed {
		first := slices.MinFunc(s.pending, func(a, b *task) int { return a.need() - b.need() })
		s.finder.settled[first.awaited] = true
	}
	return nil
}

// need ranks how badly a Kustomization needs what it waits for. One that can do without may produce what others need.
func (t *task) need() int {
	if t.awaited.Kind != "ConfigMap" && t.awaited.Kind != "Secret" {
		return 2
	}
	if postBuild := object.KustomizationSpecOf(t.Manifest).PostBuild; postBuild != nil {
		for _, from := range postBuild.SubstituteFrom {
			if from.Optional && from.In(t.GetNamespace()) == t.awaited {
				return 0
			}
		}
	}
	return 1
}

// enqueueUnmanaged adds the live Kustomizations that no sync applies, but that get each revision of a pinned source.
func (s *build) enqueueUnmanaged(ctx context.Context) error {
	live, err := s.finder.staying(ctx, fluxapi.Kustomization)
	if err != nil && !errors.Is(err, object.ErrUnreadable) {
		return err
	}
	readers := map[object.Ref]bool{}
	for _, k := range live {
		for name := range s.Pinned {
			if source.RefOf(s.Syncs[name]) == object.KustomizationSpecOf(k).SourceRef.In(k.GetNamespace()) {
				readers[object.RefOf(k)] = true
			}
		}
	}
	for _, k := range live {
		ref, owner := object.RefOf(k), object.OwnerOf(k)
		if readers[ref] && (!readers[owner] || owner == ref) { // its owner goes first, and may change it
			unmanaged := fromCluster(k)
			unmanaged.Origin = object.Unmanaged
			s.finder.built[ref] = unmanaged
			s.enqueue(unmanaged)
		}
	}
	return nil
}

func (s *build) fail(origin object.Origin, format string, args ...any) {
	s.result.Failures = append(s.result.Failures, Failure{Text: fmt.Sprintf(format, args...), Origin: origin})
}

func (s *build) unchecked(format string, args ...any) {
	s.result.Unchecked = append(s.result.Unchecked, fmt.Sprintf(format, args...))
}
