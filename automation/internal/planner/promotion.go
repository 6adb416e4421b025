package planner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/automation/internal/workspace"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// promotion chooses the revision of each sync on each cluster, and refuses one that would skip a wave.
type promotion struct {
	fleet     *fleet.Fleet
	request   Request
	held      []string
	run       *Run
	resolver  pin.Resolver
	checkouts *pin.Checkouts

	// selected are the clusters of the run, sorted.
	selected []string
	waves    []fleet.Members
	waveOf   map[string]string
	// passed holds the revisions with which each wave last passed, by wave and then by rulebook.RevisionKey.
	passed map[string]map[string]desired.Revision

	// catchingUp caches the results of isCatchingUp.
	catchingUp map[track]bool
	// selectedTracks says of each track whether the run has a cluster on it. It is computed at first use.
	selectedTracks map[track]bool
}

// track is the source of one sync in one wave. Waves that follow different branches do not promote to each other.
type track struct{ wave, sync, source string }

func (p *Planner) newPromotion(ctx context.Context, request Request, selected []string, run *Run, w *workspace.Workspace) (*promotion, error) {
	promo := &promotion{
		fleet: p.Fleet, request: request, held: p.Held, run: run, checkouts: w.Checkouts,
		resolver: pin.Resolver{Env: p.Env, Repositories: &w.Sources.Repositories},
		selected: selected, waves: p.Fleet.Members(), waveOf: map[string]string{},
		passed: map[string]map[string]desired.Revision{}, catchingUp: map[track]bool{},
	}
	for _, wave := range promo.waves {
		for _, name := range wave.Clusters {
			promo.waveOf[name] = wave.Name
		}
	}
	err := p.Record.Read(ctx, func(s *rulebook.State) {
		for wave, revisions := range s.Passed {
			promo.passed[wave] = maps.Clone(revisions)
		}
	})
	return promo, err
}

func (p *promotion) isSelected(clusterName string) bool {
	_, found := slices.BinarySearch(p.selected, clusterName)
	return found
}

// revision returns the revision that one sync of one cluster is to run, and checks that it may.
func (p *promotion) revision(ctx context.Context, clusterName, syncName string, sync gitops.Sync) (desired.Revision, error) {
	revision, isFromRecord, err := p.choose(ctx, clusterName, syncName, sync)
	if err != nil {
		return revision, err
	}

	// Flux needs a branch or tag to find a commit by. Changing that for the same commit would be a change to approve.
	current := p.run.Known[clusterName].LastWritten().Revisions[syncName]
	isCurrent := revision.Hash == current.Hash && revision.Source == current.Source
	namesNoRef := revision.Branch == "" && revision.Tag == ""
	switch {
	case isCurrent && namesNoRef:
		revision.Branch = current.Branch
		revision.AnyBranch = current.AnyBranch
		revision.Tag = current.Tag
	case isCurrent && current.PinnedBranch() == "" && current.Tag == "" && revision.Tag == "":
		revision.AnyBranch = true
	case isCurrent && revision.Branch == current.Branch:
		revision.AnyBranch = current.AnyBranch
	case !isCurrent && sync.Git != nil && (isFromRecord || namesNoRef):
		// Its branch may have been deleted since. The pre-checks report a commit that cannot be fetched.
		revision, _ = p.checkouts.Locate(ctx, sync, revision)
	}

	isRequested := p.request.Revisions[syncName] != ""
	isNewHotfix := p.request.Hotfix && !isCurrent
	keepsHotfix := isRequested && current.Hotfix && (isCurrent || !p.request.AllowRevert)
	revision.Hotfix = revision.Hotfix || isNewHotfix || keepsHotfix

	revision = p.checkouts.WithCommit(ctx, sync, revision, current)
	revision = PinFor(p.fleet.Clusters[clusterName], revision)
	if err := p.check(ctx, clusterName, syncName, sync, revision); err != nil {
		return revision, err
	}
	isLatest := !isFromRecord && !isRequested && !isCurrent
	return revision, p.checkOpenRuns(ctx, clusterName, syncName, sync, revision, isLatest)
}

// PinFor keeps the branch in the pin of a cluster that accepts a commit only with one.
func PinFor(c stacks.Cluster, revision desired.Revision) desired.Revision {
	if c.Traits().PinNeedsBranch {
		revision.AnyBranch = false
	}
	return revision
}

// choose takes the revision from the request, from the record or from the source.
func (p *promotion) choose(ctx context.Context, clusterName, syncName string, sync gitops.Sync) (revision desired.Revision, isFromRecord bool, err error) {
	source, wave := pin.Source(sync), p.waveOf[clusterName]
	key := rulebook.RevisionKey(syncName, source)

	// This is the last one written, whether or not it became healthy: keeping a revision must not revert it.
	own, hasOwn := revisionIn(p.run.Known[clusterName].Target, syncName)
	hasOwn = hasOwn && own.Source == source

	ofWave, waveHasPassed := p.passed[wave][key]
	isOfOtherBranch := sync.Git != nil && sync.Git.Branch != "" && !ofWave.Given && ofWave.Branch != "" && ofWave.Branch != sync.Git.Branch
	waveHasPassed = waveHasPassed && !isOfOtherBranch

	requested := p.request.Revisions[syncName]
	isKept := p.request.KeepRevisions || slices.Contains(p.held, syncName)
	switch {
	case requested != "":
	case isKept && hasOwn:
		return own, true, nil
	case isKept && waveHasPassed:
		return ofWave, true, nil
	case isKept:
		return revision, false, syncProblem(syncName, "there is no revision to keep, since neither this cluster nor its wave has verified one; roll it out once")
	case p.request.From != "":
		promoted, isVerified := p.passed[p.request.From][key]
		if !isVerified {
			return revision, false, syncProblem(syncName, "wave %s has verified no revision of this source; roll it out there first, or give --revision", p.request.From)
		}
		return promoted, true, nil
	case waveHasPassed && p.isCatchingUp(wave, syncName, ofWave):
		return ofWave, true, nil
	}
	revision, err = p.resolver.Resolve(ctx, syncName, sync, requested)
	return revision, false, err
}

func syncProblem(syncName, format string, args ...any) error {
	var problems problem.List
	problems.Add(problem.Path{"syncs", syncName}, format, args...)
	return problems
}

// isCatchingUp reports whether the run selects only part of a wave, and none of the selected clusters has the
// revision that the wave passed with. Those clusters are new or were skipped, and must not overtake their wave.
func (p *promotion) isCatchingUp(wave, syncName string, passed desired.Revision) bool {
	key := track{wave, syncName, passed.Source}
	if result, isCached := p.catchingUp[key]; isCached {
		return result
	}
	omitsSome, allLag := false, true
	for clusterName, itsWave := range p.waveOf {
		if itsWave != wave {
			continue
		}
		own, _ := revisionIn(p.run.Known[clusterName].Promoted, syncName)
		switch {
		case !p.isSelected(clusterName):
			omitsSome = true
		case own.Hash == passed.Hash:
			allLag = false
		}
	}
	p.catchingUp[key] = omitsSome && allLag
	return p.catchingUp[key]
}

func revisionIn(target *rulebook.Target, syncName string) (desired.Revision, bool) {
	if target == nil {
		return desired.Revision{}, false
	}
	revision, exists := target.Revisions[syncName]
	return revision, exists
}

// check refuses a revision that reverts a change or skips a wave, unless the request allows that.
func (p *promotion) check(ctx context.Context, clusterName, syncName string, sync gitops.Sync, revision desired.Revision) error {
	revertErr := p.checkRevert(ctx, clusterName, syncName, sync, revision)
	if revertErr != nil && !errors.Is(revertErr, problem.ErrInvalid) {
		return revertErr
	}
	var problems problem.List
	at := problem.Path{"syncs", syncName}
	problems.Include(at, revertErr)
	if wave := p.skippedWave(clusterName, syncName, revision); wave != "" {
		problems.Add(at, "wave %s has not verified %s; roll it out there first, or add --hotfix and --reason", wave, health.Short(revision.Hash))
	}
	return problems.Err()
}

// skippedWave returns the first wave before the cluster's that has not verified a revision, and that the run
// omits. It returns "" if there is none, or if the revision needs no promotion.
func (p *promotion) skippedWave(clusterName, syncName string, revision desired.Revision) string {
	ownWave, key := p.waveOf[clusterName], rulebook.RevisionKey(syncName, revision.Source)
	verified, _ := revisionIn(p.run.Known[clusterName].Verified, syncName)
	if revision.Hash == verified.Hash || revision.Hash == p.passed[ownWave][key].Hash {
		return ""
	}
	maySkipWaves := p.request.Select != ""
	if p.request.From != "" { // that wave has verified the revision, unless the request names another
		maySkipWaves = p.request.Revisions[syncName] != ""
	}
	if !maySkipWaves || p.request.Hotfix || ownWave == "" {
		return ""
	}

	described := p.fleet.Clusters[clusterName].Syncs[syncName]
	for _, wave := range p.waves {
		if wave.Name == ownWave {
			break
		}
		if p.passed[wave.Name][key].Hash != revision.Hash && p.omits(trackOf(wave.Name, syncName, described)) {
			return wave.Name
		}
	}
	return ""
}

func trackOf(wave, syncName string, sync gitops.Sync) track {
	switch {
	case sync.Git != nil:
		return track{wave, syncName, fmt.Sprint(sync.Git.URL, " ", cmp.Or(sync.Git.Branch, "main"))}
	case sync.OCI != nil:
		return track{wave, syncName, fmt.Sprint(sync.OCI.URL)}
	default:
		return track{}
	}
}

// omits reports whether the fleet has clusters on a track, and the run selects none of them.
func (p *promotion) omits(wanted track) bool {
	if p.selectedTracks == nil {
		p.selectedTracks = map[track]bool{}
		for clusterName, c := range p.fleet.Clusters {
			for syncName, sync := range c.Syncs {
				t := trackOf(p.waveOf[clusterName], syncName, sync)
				p.selectedTracks[t] = p.selectedTracks[t] || p.isSelected(clusterName)
			}
		}
	}
	isSelected, exists := p.selectedTracks[wanted]
	return exists && !isSelected
}
