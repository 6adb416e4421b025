package rollback

import (
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/allowdelete"
	"github.com/fluxfleet/fluxfleet/automation/internal/planner"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// Request has the fields of rollout.RollbackRequest, which documents them.
type Request struct {
	Syncs  []string
	Select string
	To     string

	AllowDelete []string
	SkipChecks  bool
	Key, Expect string
	ListCommits bool
}

// String returns the request as a command line.
func (r Request) String() string {
	flags := planner.Request{AllowDelete: r.AllowDelete, SkipChecks: r.SkipChecks}.String()
	return strings.TrimSpace(strings.TrimSpace("rollback "+r.Aim()) + " " + flags)
}

// Aim returns the flags that choose what to undo.
func (r Request) Aim() string {
	flags := planner.Request{Syncs: r.Syncs, Select: r.Select}.String()
	if r.To != "" {
		flags += " --to " + r.To
	}
	return strings.TrimSpace(flags)
}

// selectClusters validates the request against a fleet and the syncs that its record has, and returns those that it selects.
func (r Request) selectClusters(f *fleet.Fleet, recorded []string) ([]string, error) {
	var problems problem.List
	selected, err := planner.SelectClusters(f, r.Select)
	problems.Include(nil, err)
	problems.Include(nil, allowdelete.Validate(r.AllowDelete))

	existing := desired.NewScope(append(planner.SyncsOf(f), recorded...)...)
	existing = slices.DeleteFunc(existing, func(piece string) bool { return piece == desired.Shared })
	for _, sync := range r.Syncs {
		if !slices.Contains(existing, sync) {
			problems.Add(problem.Path{"--sync"}, "no cluster has a sync %q; %s", sync, problem.Suggest(sync, existing))
		}
	}
	return selected, problems.Err()
}
