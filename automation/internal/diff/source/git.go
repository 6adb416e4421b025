package source

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/fluxcd/pkg/version"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
	"github.com/fluxfleet/fluxfleet/internal/gitsource"
)

// defaultBranch is what Flux checks out if a GitRepository has no ref.
const defaultBranch = "master"

type gitSpec struct {
	Ref               gitRef
	Ignore            string
	RecurseSubmodules bool
	SparseCheckout    []string
	Include           []struct {
		Repository       struct{ Name string }
		FromPath, ToPath string
	}
}

type gitRef struct{ Branch, Tag, SemVer, Name, Commit string }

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

	remote, err := r.gitRemote(ctx, source)
	if err != nil {
		return Artifact{}, err
	}
	wanted := spec.Ref
	if fetched := r.fetchedRevision(ctx, source); fetched != "" {
		wanted = gitRef{Commit: fetched}
	}
	artifact.Revision, plan.Download, err = r.Store.checkOut(ctx, remote, wanted)
	if err != nil {
		return Artifact{}, err
	}
	if _, err := os.Stat(filepath.Join(plan.Download, ".gitmodules")); err == nil && spec.RecurseSubmodules {
		return Artifact{}, Unreadable("fluxfleet does not fetch submodules")
	}
	if spec.Ref.Commit == "" {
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
func (s *Store) checkOut(ctx context.Context, remote gitsource.Remote, wanted gitRef) (commit, dir string, err error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	refs, err := s.refs.Get(Key(remote), func() (gitsource.Refs, error) { return remote.Refs(ctx) })
	if err != nil {
		return "", "", unreadable(err)
	}
	commit, err = commitOf(refs, wanted)
	if err != nil {
		return "", "", err
	}
	dir, err = s.downloads.Get(Key(remote.URL, commit), func() (string, error) {
		dir, err := s.newDir()
		if err != nil {
			return "", err
		}
		return dir, unreadable(download(ctx, remote, refs, commit, dir))
	})
	return commit, dir, err
}

func download(ctx context.Context, remote gitsource.Remote, refs gitsource.Refs, commit, dir string) (err error) {
	tips := slices.AppendSeq(slices.Collect(maps.Values(refs.Branches)), maps.Values(refs.Tags))
	var clone *gitsource.Clone
	if slices.Contains(slices.AppendSeq(slices.Clone(tips), maps.Values(refs.Others)), commit) {
		clone, err = remote.CloneTip(ctx, commit)
	} else {
		clone, err = remote.Clone(ctx, tips)
	}
	if err != nil {
		return err
	}
	defer clone.Close()
	err = clone.Checkout(commit, dir)
	if errors.Is(err, gitsource.ErrNoCommit) {
		return Defectf("no branch of its repository has the commit %s; push it, or correct spec.ref", health.Short(commit))
	}
	return err
}

// commitOf resolves a ref, whose fields take precedence as they do in Flux.
func commitOf(refs gitsource.Refs, wanted gitRef) (string, error) {
	var commit, description string
	switch {
	case wanted.Commit != "":
		return strings.ToLower(wanted.Commit), nil
	case wanted.Name != "":
		description = "reference " + wanted.Name
		commit = cmp.Or(
			refs.Others[wanted.Name],
			refs.Branches[strings.TrimPrefix(wanted.Name, "refs/heads/")],
			refs.Tags[strings.TrimPrefix(wanted.Name, "refs/tags/")],
		)
	case wanted.Tag != "":
		description = "tag " + wanted.Tag
		commit = refs.Tags[wanted.Tag]
	case wanted.SemVer != "":
		description = "tag in the range " + wanted.SemVer
		tag, err := Highest(slices.Sorted(maps.Keys(refs.Tags)), wanted.SemVer)
		if err != nil {
			return "", err
		}
		commit = refs.Tags[tag]
	default:
		branch := cmp.Or(wanted.Branch, defaultBranch)
		description = "branch " + branch
		commit = refs.Branches[branch]
	}
	if commit == "" {
		return "", Defectf("its repository has no %s; push it, or correct spec.ref", description)
	}
	return commit, nil
}

// Highest returns the highest of some versions that is in a range, or "" if none is.
func Highest(versions []string, within string) (string, error) {
	constraint, err := semver.NewConstraint(within)
	if err != nil {
		return "", Defectf("%q is not a version or a range of versions; correct it", within)
	}
	if sorted := version.Sort(constraint, versions); len(sorted) > 0 {
		return sorted[0], nil
	}
	return "", nil
}

// hexOf returns a commit or a digest without its algorithm.
func hexOf(revision string) string { return revision[strings.LastIndex(revision, ":")+1:] }
