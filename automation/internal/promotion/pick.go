package promotion

import (
	"context"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
)

// pick takes the revision from the request, from the record or from the source.
func (d *decision) pick(ctx context.Context) (revision desired.Revision, isFromRecord bool, err error) {
	source, wave := pin.Source(d.Sync), d.waveOf[d.Cluster]
	key := rulebook.RevisionKey(d.Name, source)

	// This is the last one written, whether or not it became healthy: keeping a revision must not revert it.
	own, hasOwn := d.known.Target.ReleaseOrZero().Revisions[d.Name]
	hasOwn = hasOwn && own.Source == source

	ofWave, waveHasPassed := d.rules.Passed[wave][key]
	git := d.Sync.Git
	isOfOtherBranch := git != nil && git.Branch != "" && !ofWave.Given && ofWave.Branch != "" && ofWave.Branch != git.Branch
	waveHasPassed = waveHasPassed && !isOfOtherBranch

	requested := d.rules.Revisions[d.Name]
	isKept := d.rules.KeepRevisions || slices.Contains(d.rules.Held, d.Name)
	switch {
	case requested != "":
	case isKept && hasOwn:
		return own, true, nil
	case isKept && waveHasPassed:
		return ofWave, true, nil
	case isKept:
		return revision, false, d.refuse("there is no revision to keep, since neither this cluster nor its wave has verified one; roll it out once")
	case d.rules.From != "":
		promoted, isVerified := d.rules.Passed[d.rules.From][key]
		if !isVerified {
			return revision, false, d.refuse("wave %s has verified no revision of this source; roll it out there first, or give --revision", d.rules.From)
		}
		return promoted, true, nil
	case waveHasPassed && d.isCatchingUp(wave, d.Name, ofWave):
		return ofWave, true, nil
	}
	revision, err = d.resolver.Resolve(ctx, d.Name, d.Sync, requested)
	return revision, false, err
}

func namesNoRef(revision desired.Revision) bool { return revision.Branch == "" && revision.Tag == "" }

// keepRef gives a revision the branch or tag through which the cluster already fetches the same commit. Changing only that
// would be a change to approve.
func keepRef(revision, current desired.Revision) desired.Revision {
	switch {
	case namesNoRef(revision):
		revision.Branch = current.Branch
		revision.AnyBranch = current.AnyBranch
		revision.Tag = current.Tag
	case current.PinnedBranch() == "" && current.Tag == "" && revision.Tag == "":
		revision.AnyBranch = true
	case revision.Branch == current.Branch:
		revision.AnyBranch = current.AnyBranch
	}
	return revision
}

// locate gives a commit a branch or tag through which Flux can fetch it now. The one in the record may have lost it since.
func (d *decision) locate(ctx context.Context, revision desired.Revision) desired.Revision {
	located, err := d.checkouts.Locate(ctx, d.Sync, revision)
	if pin.IsMissing(err) && d.isMissing(ctx, revision) {
		return located // the pre-checks report that
	}
	if failure := pin.LocateFailure("roll out", d.Name, revision, err); failure != "" {
		d.Failures = append(d.Failures, failure)
	}
	return located
}

// isMissing reports whether the sync's repository is known to lack a commit.
func (d *decision) isMissing(ctx context.Context, revision desired.Revision) bool {
	_, err := d.checkouts.Dir(ctx, d.Sync, revision.Hash)
	return pin.IsMissing(err)
}
