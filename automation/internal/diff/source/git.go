package source

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// ErrSubmodules is the error for a GitRepository whose artifact has submodules.
const ErrSubmodules = Unreadable("fluxfleet does not fetch submodules")

type gitSpec struct {
	Ref               GitRef
	Ignore            string
	RecurseSubmodules bool
	SparseCheckout    []string
	Include           []struct {
		Repository       struct{ Name string }
		FromPath, ToPath string
	}
}

func (r Reader) gitArtifact(ctx context.Context, ref object.Ref, waiting []object.Ref) (Artifact, error) {
	source, err := r.Find(ctx, ref)
	if err != nil {
		return Artifact{}, err
	}
	spec := object.Spec[gitSpec](source.Manifest)
	artifact := Artifact{label: ref.String(), Warnings: r.warningsFor(ctx, source)}
	plan := treePlan{Ignore: spec.Ignore, Sparse: spec.SparseCheckout}
	for _, include := range spec.Include {
		otherRef := object.Ref{Kind: fluxapi.GitRepository, Namespace: ref.Namespace, Name: include.Repository.Name}
		other, err := r.artifact(ctx, otherRef, waiting)
		if err != nil {
			return Artifact{}, within(otherRef, err)
		}
		artifact.Follows = append(artifact.Follows, other.Follows...)
		plan.Includes = append(plan.Includes, inclusion{Dir: other.Dir, From: include.FromPath, To: cmp.Or(include.ToPath, otherRef.Name)})
	}

	pinned, err := r.pinnedRevision(ctx, source)
	if err != nil {
		return Artifact{}, err
	}
	wanted := spec.Ref
	wanted.Commit = cmp.Or(r.fetchedRevision(ctx, source), pinned, wanted.Commit)
	artifact.Revision, plan.Download, err = r.checkOut(ctx, source, wanted)
	if err != nil {
		return Artifact{}, err
	}
	if _, err := os.Stat(filepath.Join(plan.Download, ".gitmodules")); err == nil && spec.RecurseSubmodules {
		return Artifact{}, ErrSubmodules
	}
	if spec.Ref.Commit == "" && pinned == "" {
		artifact.Follows = append(artifact.Follows, ref.String()+" after "+health.Short(artifact.Revision))
	}
	made, err := r.Store.makeTree(plan)
	artifact.Dir = made.dir
	return artifact, err
}

func (r Reader) warningsFor(ctx context.Context, source object.Built) []string {
	live, err := r.Finder.FindLive(ctx, object.RefOf(source.Manifest))
	if err != nil || !object.IsSuspendedByHand(source.Manifest, live) {
		return nil
	}
	return []string{source.DisplayName() + " was suspended by hand, so what it fetches once it is resumed is neither shown nor checked"}
}

// fetchedRevision returns the commit or digest that the cluster keeps for a source, or "" if Flux will look for
// the latest one.
func (r Reader) fetchedRevision(ctx context.Context, source object.Built) string {
	live, err := r.Finder.FindLive(ctx, object.RefOf(source.Manifest))
	if err != nil {
		return ""
	}
	type target struct {
		URL string
		Ref map[string]string
	}
	wanted, fetched := object.Spec[target](source.Manifest), object.Spec[target](live)
	isSuspended := object.Spec[struct{ Suspend bool }](source.Manifest).Suspend
	staysAsItIs := r.AsFetched && maps.Equal(wanted.Ref, fetched.Ref) || object.IsSuspendedByHand(source.Manifest, live)
	if wanted.URL != fetched.URL || !isSuspended && !staysAsItIs {
		return ""
	}
	revision, _, _ := unstructured.NestedString(live.Object, "status", "artifact", "revision")
	return health.HashOf(revision)
}

// checkOut returns the commit that a ref points at, and a folder with its files.
func (r Reader) checkOut(ctx context.Context, source object.Built, wanted GitRef) (commit, dir string, err error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	repository, err := r.GitRepository(ctx, source)
	if err != nil {
		return "", "", err
	}
	found, err := wanted.Resolve(ctx, repository)
	if err != nil {
		return "", "", err
	}
	dir, err = r.Store.downloads.Get(Key(repository.Remote.Key(), found.Commit), func() (string, error) {
		dir, err := r.Store.newDir()
		if err != nil {
			return "", err
		}
		err = repository.Checkout(ctx, found.Commit, wanted.Branch, dir)
		if pin.IsMissing(err) {
			return dir, Defectf("no branch of its repository has the commit %s; push it, or correct spec.ref", health.Short(found.Commit))
		}
		return dir, unreadable(err)
	})
	return found.Commit, dir, err
}

// GitRepository lists the repository of a GitRepository, with the credentials that may go there.
func (r Reader) GitRepository(ctx context.Context, source object.Built) (*pin.Repository, error) {
	remote, err := r.gitRemote(ctx, source)
	if err != nil {
		return nil, err
	}
	repository, err := r.Store.Repositories.Open(ctx, remote)
	return repository, unreadable(err)
}
