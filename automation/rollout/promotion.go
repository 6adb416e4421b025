package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// revision returns what one sync of one cluster is to run, and how Flux is to find it.
func (z *freezer) revision(ctx context.Context, cluster, name string, sync gitops.Sync) (rulebook.Revision, error) {
	revision, isCarried, err := z.choose(ctx, cluster, name, sync)
	if err != nil {
		return revision, err
	}
	held, isAsked := z.frozen.known[cluster].Held().Revisions[name], z.request.Revisions[name] != ""
	isHeld := revision.Hash == held.Hash && revision.Source == held.Source
	switch namesNoRef := revision.Branch+revision.Tag == ""; {
	case isHeld && namesNoRef:
		revision.Branch, revision.AnyBranch, revision.Tag = held.Branch, held.AnyBranch, held.Tag
	case isHeld && held.PinnedBranch()+held.Tag == "" && revision.Tag == "":
		revision.AnyBranch = true // that pin still holds, and another would only be a change to approve
	case isHeld && revision.Branch == held.Branch:
		revision.AnyBranch = held.AnyBranch
	case !isHeld && sync.Git != nil && (isCarried || namesNoRef):
		// Its branch may have been deleted since. The pre-checks report a commit that cannot be had.
		revision, _ = z.checkouts.Locate(ctx, sync, revision)
	}
	revision.Hotfix = revision.Hotfix || z.request.Hotfix && !isHeld || isAsked && held.Hotfix && (isHeld || !z.request.AllowRevert)
	return forCluster(z.fleet.Clusters[cluster], revision), nil
}

// forCluster keeps the branch in an AKS cluster's pin, since ARM takes a commit only with one.
func forCluster(c stacks.Cluster, revision rulebook.Revision) rulebook.Revision {
	revision.AnyBranch = revision.AnyBranch && c.AKS == nil
	return revision
}

// choose picks the revision. isCarried says that it comes from the record, and not from the source.
func (z *freezer) choose(ctx context.Context, cluster, name string, sync gitops.Sync) (_ rulebook.Revision, isCarried bool, _ error) {
	refuse := func(format string, args ...any) (rulebook.Revision, bool, error) {
		return rulebook.Revision{}, false, problem.List{{Path: problem.Path{"syncs", name}, Message: fmt.Sprintf(format, args...)}}
	}
	request, source := z.request, pin.Source(sync)
	key := rulebook.RevisionKey(name, source)
	own, runs := revisionIn(z.frozen.known[cluster].Target, name) // passed or not: keeping it must not revert it
	runs = runs && own.Source == source
	ofWave, wavePassed := z.passed[z.waveOf[cluster]][key]
	wavePassed = wavePassed && (sync.Git == nil || sync.Git.Branch == "" || ofWave.Given || ofWave.Branch == "" || ofWave.Branch == sync.Git.Branch)
	keeps := request.KeepRevisions || len(request.Syncs) > 0 && !slices.Contains(request.Syncs, name)

	switch {
	case request.Revisions[name] != "":
	case keeps && runs:
		return own, true, nil
	case keeps && wavePassed:
		return ofWave, true, nil
	case keeps:
		return refuse("there is no revision to keep, since neither this cluster nor its wave has verified one; roll it out once")
	case request.From != "":
		if promoted, verified := z.passed[request.From][key]; verified {
			return promoted, true, nil
		}
		return refuse("wave %s has verified no revision of this source; roll it out there first, or give --revision", request.From)
	case wavePassed && z.catchesUp(z.waveOf[cluster], name, ofWave):
		return ofWave, true, nil
	}
	revision, err := z.pins.Resolve(ctx, name, sync, request.Revisions[name])
	return revision, false, err
}

// catchesUp reports whether the run takes only clusters of a wave that are new or were skipped, and leaves
// others out. Those do not run ahead of their wave.
func (z *freezer) catchesUp(wave, sync string, passed rulebook.Revision) bool {
	key := track{wave, sync, passed.Source}
	if _, known := z.lagging[key]; !known {
		isPart, lag := false, true
		for cluster, in := range z.waveOf {
			if own, _ := revisionIn(z.frozen.known[cluster].Promoted, sync); in == wave {
				isPart, lag = isPart || !z.isSelected(cluster), lag && (!z.isSelected(cluster) || own.Hash != passed.Hash)
			}
		}
		z.lagging[key] = isPart && lag
	}
	return z.lagging[key]
}

// checkPromoted refuses to promote from a wave that has not run the description as it is now.
func (z *freezer) checkPromoted(ctx context.Context, name string, c stacks.Cluster) error {
	known, sources := z.frozen.known[name], z.frozen.sources
	if z.request.From != z.waveOf[name] || z.request.Hotfix || known.Promoted == nil {
		return nil
	}
	sources.Elsewhere = true // nobody needs that wave's secrets for this
	known, err := z.migrate(ctx, known, sources, z.key)
	if err != nil {
		return err
	}
	z.frozen.known[name] = known
	r, now, err := z.resolve(ctx, name, c, sources)
	if err != nil {
		return err
	}
	if err := z.digestControllers(ctx, name, r.Frozen, &now.Release, known.Held()); err != nil {
		return err
	}
	if err := z.digestSyncs(ctx, name, r.Frozen, &now.Release, known.Held()); err != nil {
		return err
	}
	now.Revisions, now.Unpredicted = known.Promoted.Revisions, []rulebook.Part{rulebook.SecretPart, rulebook.ExtraPart}
	if len(known.Unapproved(now.Release)) > 0 {
		return problem.Errorf("its values or settings have changed since wave %s passed; roll them out there first, or add --hotfix and --reason", z.request.From)
	}
	return nil
}

func revisionIn(target *rulebook.Target, sync string) (revision rulebook.Revision, has bool) {
	if target != nil {
		revision, has = target.Revisions[sync]
	}
	return revision, has
}

// checkPromotion refuses a revision that jumps the queue, or goes back, unless that was asked for.
func (z *freezer) checkPromotion(ctx context.Context, cluster, name string, sync gitops.Sync, revision rulebook.Revision) error {
	var problems problem.List
	at, short := problem.Path{"syncs", name}, health.Short(revision.Hash)
	if err := z.checkRevert(ctx, cluster, name, sync, revision); errors.Is(err, problem.ErrInvalid) {
		problems.Include(at, err)
	} else if err != nil {
		return err
	}
	if verified, _ := revisionIn(z.frozen.known[cluster].Verified, name); revision.Hash == verified.Hash {
		return problems.Err()
	}
	key := rulebook.RevisionKey(name, revision.Source)
	leavesOut := z.request.From == "" && z.request.Select != "" || z.request.From != "" && z.request.Revisions[name] != ""
	if !leavesOut || z.waveOf[cluster] == "" || z.request.Hotfix || z.passed[z.waveOf[cluster]][key].Hash == revision.Hash {
		return problems.Err()
	}
	for _, wave := range z.members[:slices.IndexFunc(z.members, func(m fleet.Members) bool { return m.Name == z.waveOf[cluster] })] {
		if z.passed[wave.Name][key].Hash != revision.Hash && z.isPassedOver(wave, name, z.fleet.Clusters[cluster].Syncs[name]) {
			problems.Add(at, "wave %s has not verified %s; roll it out there first, or add --hotfix and --reason", wave.Name, short)
			break
		}
	}
	return problems.Err()
}

// track is a sync's source, as it is described, in one wave. Waves on different branches promote nothing.
type track struct{ wave, sync, source string }

func trackOf(wave, name string, sync gitops.Sync) track {
	switch {
	case sync.Git != nil:
		return track{wave, name, fmt.Sprint(sync.Git.URL, " ", cmp.Or(sync.Git.Branch, "main"))}
	case sync.OCI != nil:
		return track{wave, name, fmt.Sprint(sync.OCI.URL)}
	}
	return track{}
}

// isPassedOver reports whether a wave has clusters with a sync's source, and the run takes none of them.
func (z *freezer) isPassedOver(wave fleet.Members, name string, sync gitops.Sync) bool {
	if z.taken == nil {
		z.taken = map[track]bool{}
		for cluster, c := range z.fleet.Clusters {
			for name, sync := range c.Syncs {
				t := trackOf(z.waveOf[cluster], name, sync)
				z.taken[t] = z.taken[t] || z.isSelected(cluster)
			}
		}
	}
	taken, exists := z.taken[trackOf(wave.Name, name, sync)]
	return exists && !taken
}
