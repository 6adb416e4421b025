package nested

import (
	"context"
	"strings"
	"sync"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/chart"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/source"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// Resolver finds the latest revision of each subject once, so that all clusters of a run get the same. It is safe for
// concurrent use.
type Resolver struct {
	// Charts must be set.
	Charts *chart.Store

	// found holds a desired.Pin for each source and what is followed in it.
	found sync.Map
}

func keyOf(subject Subject) string {
	return subject.Source + " " + subject.account + " " + subject.Follows
}

// Latest returns the pin of the revision that Flux would fetch now. current is the subject's present pin, or zero.
// An error is not remembered, because another cluster may have the credentials that this one lacks.
func (r *Resolver) Latest(ctx context.Context, subject Subject, current desired.Pin) (desired.Pin, error) {
	stored, isFound := r.found.Load(keyOf(subject))
	if !isFound {
		latest, err := subject.lookUp(ctx, current)
		if err != nil {
			return desired.Pin{}, err
		}
		stored, _ = r.found.LoadOrStore(keyOf(subject), latest)
	}
	latest := stored.(desired.Pin)
	latest.Sync = subject.Sync
	latest.Source = subject.Source
	latest.URL = subject.URL
	latest.Follows = subject.Follows
	return latest, nil
}

// HasFound reports whether Latest has succeeded for a subject on any cluster.
func (r *Resolver) HasFound(subject Subject) bool {
	_, isFound := r.found.Load(keyOf(subject))
	return isFound
}

func latestCommit(ctx context.Context, sources source.Reader, b object.Built, ref source.GitRef, current desired.Pin) (desired.Pin, error) {
	ctx, cancel := context.WithTimeout(ctx, source.Timeout)
	defer cancel()
	repository, err := sources.GitRepository(ctx, b)
	if err != nil {
		return desired.Pin{}, err
	}
	found, err := ref.Resolve(ctx, repository)
	if err != nil {
		return desired.Pin{}, err
	}

	latest := desired.Pin{Version: found.Tag}
	switch {
	case found.Branch != "":
		latest.Revision = repository.Head(found.Branch)
	case found.Commit == current.Hash && repository.Refs.Branches[current.Branch] != "":
		latest.Revision = current.Revision // finding a tag's branch takes a download
	default:
		latest.Revision, err = repository.Locate(ctx, found.Commit, found.Tag)
	}
	// Flux would substitute a dollar sign in the patched source.
	latest.AnyBranch = latest.AnyBranch || strings.Contains(latest.Branch, "$")
	switch {
	case err != nil:
		return latest, source.Unreadablef("this machine cannot read its history: %v", err)
	case latest.Branch == "" && (latest.Tag == "" || strings.Contains(latest.Tag, "$")):
		return latest, source.Unreadable("its commit is on no branch, and Flux can fetch a commit only through one")
	default:
		return latest, nil
	}
}

// SubjectOfValue returns what a value of the fleet file follows. The reference must be to a version.
func (r *Resolver) SubjectOfValue(sources source.Reader, ref stacks.Reference) (Subject, error) {
	sources.TrustsURLs = true
	describe := func(kind, url string) object.Built {
		spec := map[string]any{"url": url, "ref": map[string]any{"branch": ref.Branch, "tag": ref.Tag, "semver": ref.SemVer}}
		return object.Built{Manifest: &object.Manifest{Object: map[string]any{"kind": kind, "spec": spec}}}
	}
	switch {
	case ref.Git != "":
		return gitSubject(sources, describe(fluxapi.GitRepository, ref.Git))
	case ref.OCI != "":
		return ociSubject(sources, describe(fluxapi.OCIRepository, ref.OCI))
	default:
		return r.chartIn(sources, describe(fluxapi.HelmRepository, ref.Chart), ref.Name, ref.SemVer), nil
	}
}
