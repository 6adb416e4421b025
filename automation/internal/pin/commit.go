package pin

import (
	"cmp"
	"context"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/ocisource"
)

// annotationsTimeout limits the request for an artifact's annotations, which a run can do without.
const annotationsTimeout = 10 * time.Second

// WithCommit returns a pinnable sync's revision with its subject, author and time. current is the revision that the
// cluster has. If that is the same, nothing is downloaded, so a run that changes nothing stays fast. If the source
// cannot be read, the revision is returned as it is: the pre-checks report that.
func (c *Checkouts) WithCommit(ctx context.Context, sync gitops.Sync, revision, current desired.Revision) desired.Revision {
	switch {
	case !revision.Commit.IsZero():
	case revision.Hash == current.Hash:
		revision.Commit = current.Commit
	default:
		revision.Commit, _ = c.readCommit(ctx, sync, revision.Hash, current.Hash)
	}
	return revision
}

func (c *Checkouts) readCommit(ctx context.Context, sync gitops.Sync, hash, current string) (desired.Commit, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if sync.OCI != nil {
		return c.commits.get(sync, hash, func() (desired.Commit, error) {
			ctx, cancel := context.WithTimeout(ctx, annotationsTimeout)
			defer cancel()
			repository, err := OCIRepository(ctx, c.Env, sync.ReadAs, *sync.OCI)
			if err != nil {
				return desired.Commit{}, err
			}
			return ArtifactCommit(ctx, repository, hash)
		})
	}
	clone, err := c.clone(ctx, sync)
	if err != nil {
		return desired.Commit{}, err
	}
	return c.commits.get(sync, hash, func() (desired.Commit, error) {
		ctx, cancel := withDownloadTimeout(ctx, sync)
		defer cancel()
		if err := clone.Prefetch(ctx, hash, current); err != nil { // for the pre-checks
			return desired.Commit{}, err
		}
		commit, err := clone.Commit(ctx, hash)
		return desired.NewCommit(commit.Subject, commit.Author, commit.Time), err
	})
}

// ArtifactCommit describes an artifact from the standard annotations of its manifest. `flux push artifact` writes
// only the revision and the time, so the revision serves as the subject unless there is a description.
func ArtifactCommit(ctx context.Context, repository ocisource.Repository, digest string) (desired.Commit, error) {
	annotations, err := repository.Annotations(ctx, digest)
	if err != nil {
		return desired.Commit{}, err
	}
	const prefix = "org.opencontainers.image."
	subject := cmp.Or(annotations[prefix+"description"], annotations[prefix+"revision"], annotations[prefix+"title"])
	created, _ := time.Parse(time.RFC3339, annotations[prefix+"created"]) // a missing or invalid time is left out
	return desired.NewCommit(subject, annotations[prefix+"authors"], created), nil
}
