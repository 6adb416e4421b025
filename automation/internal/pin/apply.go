package pin

import (
	"maps"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// Apply returns a copy of a cluster's description with its sources pinned to the revisions.
func Apply(c stacks.Cluster, revisions map[string]desired.Revision) stacks.Cluster {
	c.Syncs = maps.Clone(c.Syncs)
	for name, revision := range revisions {
		sync := c.Syncs[name]
		switch {
		case sync.Git != nil:
			g := *sync.Git
			g.Branch = revision.PinnedBranch()
			g.Tag = revision.Tag
			g.SemVer = ""
			g.Commit = revision.Hash
			if revision.Tag != "" {
				g.Commit = "" // Flux follows the tag, and the health check compares the commit
			}
			sync.Git = &g
		case sync.OCI != nil:
			o := *sync.OCI
			o.Tag = ""
			o.SemVer = ""
			o.Digest = revision.Hash
			sync.OCI = &o
		default:
			continue
		}
		c.Syncs[name] = sync
	}
	return c
}

// ForCluster keeps the branch in the pin of a cluster that accepts a commit only with one.
func ForCluster(c stacks.Cluster, revision desired.Revision) desired.Revision {
	if c.Traits().PinNeedsBranch {
		revision.AnyBranch = false
	}
	return revision
}

// Placeholders returns revisions of all zeros for the syncs that a run would resolve.
func Placeholders(c stacks.Cluster) map[string]desired.Revision {
	revisions := map[string]desired.Revision{}
	for name, sync := range c.Syncs.WithDefaults("") {
		switch {
		case !Pinnable(sync):
		case sync.Git != nil && sync.Git.Commit == "":
			revisions[name] = desired.Revision{Hash: strings.Repeat("0", 40), Branch: sync.Git.Branch}
		case sync.OCI != nil && sync.OCI.Digest == "":
			revisions[name] = desired.Revision{Hash: "sha256:" + strings.Repeat("0", 64)}
		}
	}
	return revisions
}
