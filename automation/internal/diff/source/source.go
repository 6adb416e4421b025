// Package source makes the artifact that source-controller or source-watcher would make for a Flux source, and
// finds the credentials that a plan may use to read one.
package source

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/automation/internal/memo"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/amazon"
	"github.com/fluxfleet/fluxfleet/internal/environ"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
	"github.com/fluxfleet/fluxfleet/internal/gitsource"
	"github.com/fluxfleet/fluxfleet/internal/ocisource"
	"github.com/fluxfleet/fluxfleet/internal/scratch"
)

const (
	// Timeout limits each request to a source other than a sync's.
	Timeout = 2 * time.Minute
	// maxDepth limits how many sources may include or copy from one another in a row.
	maxDepth = 10
)

// Defect is a problem that Flux will certainly have too.
type Defect string

func (d Defect) Error() string { return string(d) }

// Defectf formats a Defect.
func Defectf(format string, args ...any) error { return Defect(fmt.Sprintf(format, args...)) }

// Unreadable is the reason why this machine cannot read something that Flux may be able to read.
type Unreadable string

func (u Unreadable) Error() string { return string(u) }

// Unreadablef formats an Unreadable.
func Unreadablef(format string, args ...any) error { return Unreadable(fmt.Sprintf(format, args...)) }

// Artifact is the unpacked artifact of a source. Nothing may write to it.
type Artifact struct {
	// Dir holds its files, and no symbolic links.
	Dir string
	// Revision is the hexadecimal commit or digest. It is empty for an artifact that is generated.
	Revision string
	// Follows names the sources behind it that Flux updates without a run, each with the revision that was read.
	Follows []string
	// Warnings say why it is not of the revision that its source asks for.
	Warnings []string

	// label is the name of a source that is not a sync's. copiedFrom holds the origin of each copied file.
	label      string
	copiedFrom map[string]string
}

// Describe returns how a message names one of its files: by its path in the repository that it comes from.
func (a Artifact) Describe(file string) string {
	if origin, wasCopied := a.copiedFrom[file]; wasCopied {
		return origin
	}
	if a.label == "" {
		return file
	}
	return a.label + ": " + file
}

// Store holds what has been downloaded and unpacked, for all clusters, until Close. Its zero value is ready for use,
// and is safe for concurrent use.
type Store struct {
	// Env holds the environment variables with the caller's cloud credentials.
	Env environ.Vars
	// Repositories holds the branches and tags that have been listed.
	Repositories pin.Repositories

	remotes    memo.Cache[gitsource.Remote]
	registries memo.Cache[ocisource.Repository]
	tags       memo.Cache[[]string]
	digests    memo.Cache[string]
	downloads  memo.Cache[string]
	trees      memo.Cache[tree]

	mu   sync.Mutex
	dirs []string
}

// newDir makes a temporary folder. Its path has no symbolic link, since kustomize resolves those.
func (s *Store) newDir() (string, error) {
	dir, err := scratch.Dir("artifact")
	if err != nil {
		return "", err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dirs = append(s.dirs, dir)
	return filepath.EvalSymlinks(dir)
}

// Close removes the files.
func (s *Store) Close() {
	for _, dir := range s.dirs {
		_ = os.RemoveAll(dir)
	}
}

// Checkout is the revision at which a run pins a sync's source.
type Checkout struct {
	// Dir holds all of its files. It is empty if they could not be downloaded.
	Dir      string
	Revision string
}

// Finder also lists the objects whose output others refer to.
type Finder interface {
	object.Finder
	// Generators returns the ArtifactGenerators that could make an ExternalArtifact.
	Generators(ctx context.Context, artifact object.Ref) ([]object.Built, error)
}

// Reader reads the sources of one cluster.
type Reader struct {
	Store  *Store
	Finder Finder
	// Syncs are the cluster's, with literal inputs. Pinned holds the revisions of those that the run pins, by sync.
	Syncs  gitops.Syncs
	Pinned map[string]Checkout
	// AsFetched reads a source that follows at the revision that the cluster has fetched, rather than at its latest.
	AsFetched bool
	// Pins may be nil.
	Pins Pins
	// AWS is the cluster's access to ECR and CodeCommit.
	AWS amazon.Access
	// TrustsURLs says that the sources come from the fleet file, so the caller's cloud identity may sign in to them.
	TrustsURLs bool
}

// Pins holds the revisions at which a run pins nested sources.
type Pins interface {
	// Revision returns the commit or digest of a GitRepository or an OCIRepository, or "" if the run does not pin it.
	Revision(ctx context.Context, sources Reader, source object.Built) (string, error)
}

// pinnedRevision asks Pins, if there are any.
func (r Reader) pinnedRevision(ctx context.Context, source object.Built) (string, error) {
	if r.Pins == nil {
		return "", nil
	}
	return r.Pins.Revision(ctx, r, source)
}

// RefOf returns the reference to a sync's source.
func RefOf(sync gitops.Sync) object.Ref {
	return object.Ref{Kind: sync.SourceKind(), Namespace: sync.Namespace, Name: sync.ObjectName}
}

// Artifact returns a source's artifact. Its error may be a Defect, an Unreadable, or one of the Finder's.
func (r Reader) Artifact(ctx context.Context, ref object.Ref) (Artifact, error) {
	return r.artifact(ctx, ref, nil)
}

// artifact also takes the sources that are waiting for this one.
func (r Reader) artifact(ctx context.Context, ref object.Ref, waiting []object.Ref) (Artifact, error) {
	if slices.Contains(waiting, ref) {
		return Artifact{}, Defect("it includes or copies from itself")
	}
	if len(waiting) > maxDepth {
		return Artifact{}, Unreadablef("more than %d sources include or copy from one another", maxDepth)
	}
	waiting = append(slices.Clone(waiting), ref)
	for name, checkout := range r.Pinned {
		if RefOf(r.Syncs[name]) == ref {
			return r.pinnedArtifact(r.Syncs[name], checkout)
		}
	}
	switch ref.Kind {
	case fluxapi.GitRepository:
		return r.gitArtifact(ctx, ref, waiting)
	case fluxapi.OCIRepository:
		return r.ociArtifact(ctx, ref)
	case fluxapi.ExternalArtifact:
		return r.generatedArtifact(ctx, ref, waiting)
	default:
		return Artifact{}, Unreadablef("fluxfleet does not read a %s", ref.Kind)
	}
}

func (r Reader) pinnedArtifact(sync gitops.Sync, checkout Checkout) (Artifact, error) {
	if checkout.Dir == "" {
		return Artifact{}, Unreadable("this machine cannot download its revision")
	}
	plan := treePlan{Download: checkout.Dir}
	if sync.Git != nil {
		plan.Ignore = sync.Git.Ignore
	} else {
		plan.Ignore = sync.OCI.Ignore
		plan.Unfiltered = sync.OCI.Layer != nil && sync.OCI.Layer.Operation == copyOperation
	}
	made, err := r.Store.makeTree(plan)
	return Artifact{Dir: made.dir, Revision: hexOf(checkout.Revision)}, err
}

// Find returns a source whose address and revision may be sent over the network.
func (r Reader) Find(ctx context.Context, ref object.Ref) (object.Built, error) {
	found, err := r.Finder.Find(ctx, ref)
	if err != nil {
		return found, err
	}
	// An unreviewed commit could otherwise send any secret to any host, as part of a URL.
	if found.Hidden.Touches("spec") || found.Unknown.Touches("spec") {
		return found, Unreadable("its settings contain a secret, or a value that only the cluster has")
	}
	return found, nil
}

// hexOf returns a commit or a digest without its algorithm.
func hexOf(revision string) string { return revision[strings.LastIndex(revision, ":")+1:] }

// within names the source that a problem was found in, for a source that depends on it.
func within(ref object.Ref, err error) error { return fmt.Errorf("it needs %s: %w", ref, err) }

// Key returns a cache key for values that may include credentials.
func Key(values ...any) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%#v", values)))
}

// IsExpected reports whether an error is about a source, rather than about this machine or the cluster's answers.
func IsExpected(err error) bool {
	_, isDefect := errors.AsType[Defect](err)
	_, isUnreadable := errors.AsType[Unreadable](err)
	return isDefect || isUnreadable || object.IsOutOfReach(err)
}

// unreadable turns the error of a request into an Unreadable, unless it is expected.
func unreadable(err error) error {
	if err == nil || IsExpected(err) {
		return err
	}
	return Unreadablef("this machine cannot read it: %v", err)
}
