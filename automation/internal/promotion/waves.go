package promotion

import (
	"cmp"
	"fmt"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/components/gitops"
)

// track is the source of one sync in one wave. Waves that follow different branches do not promote to each other.
type track struct{ wave, sync, source string }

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

// isCatchingUp reports whether the run selects only part of a wave, and none of the selected clusters has the
// revision that the wave passed with. Those clusters are new or were skipped, and must not overtake their wave.
func (p *Promoter) isCatchingUp(wave, syncName string, passed desired.Revision) bool {
	key := track{wave, syncName, passed.Source}
	if result, isCached := p.catchingUp[key]; isCached {
		return result
	}
	omitsSome, allLag := false, true
	for clusterName, itsWave := range p.waveOf {
		if itsWave != wave {
			continue
		}
		own := p.rules.Known[clusterName].Promoted.ReleaseOrZero().Revisions[syncName]
		switch {
		case !p.IsSelected(clusterName):
			omitsSome = true
		case own.Hash == passed.Hash:
			allLag = false
		}
	}
	p.catchingUp[key] = omitsSome && allLag
	return p.catchingUp[key]
}

// skippedWave returns the first wave before the cluster's that has not verified the revision, and that the run
// omits. It returns "" if there is none, or if the revision needs no promotion.
func (d *decision) skippedWave() string {
	hash, ownWave := d.Revision.Hash, d.waveOf[d.Cluster]
	key := rulebook.RevisionKey(d.Name, d.Revision.Source)
	verified := d.known.Verified.ReleaseOrZero().Revisions[d.Name]
	if hash == verified.Hash || hash == d.rules.Passed[ownWave][key].Hash {
		return ""
	}
	maySkipWaves := d.rules.Select != ""
	if d.rules.From != "" { // that wave has verified the revision, unless the request names another
		maySkipWaves = d.rules.Revisions[d.Name] != ""
	}
	if !maySkipWaves || d.rules.Hotfix || ownWave == "" {
		return ""
	}

	described := d.fleet.Clusters[d.Cluster].Syncs[d.Name]
	for _, wave := range d.waves {
		if wave.Name == ownWave {
			break
		}
		if d.rules.Passed[wave.Name][key].Hash != hash && d.omits(trackOf(wave.Name, d.Name, described)) {
			return wave.Name
		}
	}
	return ""
}

// omits reports whether the fleet has clusters on a track, and the run selects none of them.
func (p *Promoter) omits(wanted track) bool {
	if p.selectedTracks == nil {
		p.selectedTracks = map[track]bool{}
		for clusterName, c := range p.fleet.Clusters {
			for syncName, sync := range c.Syncs {
				t := trackOf(p.waveOf[clusterName], syncName, sync)
				p.selectedTracks[t] = p.selectedTracks[t] || p.IsSelected(clusterName)
			}
		}
	}
	isSelected, exists := p.selectedTracks[wanted]
	return exists && !isSelected
}
