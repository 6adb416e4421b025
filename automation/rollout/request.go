package rollout

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// Request says what to roll out. The zero value takes every cluster to what its sources hold now.
type Request struct {
	// Revisions names, by sync, a commit, branch, tag or digest in place of the one described.
	Revisions map[string]string
	// Select is a label selector. Only the clusters that it matches are part of the run.
	Select string
	// Syncs, if any are named, are the only ones whose revision moves.
	Syncs []string
	// From takes exactly what a wave has verified to the waves after it.
	From string
	// KeepRevisions moves no revision, and so changes only values and settings.
	KeepRevisions bool

	// Hotfix lets Select reach a later wave with a revision that earlier ones have not verified. It
	// needs a Reason.
	Hotfix bool
	// Reason says why, for the record.
	Reason string
	// AllowRevert allows a revision that was rolled back, is older than the one that runs, lacks a hotfix,
	// or comes from a rewritten history.
	AllowRevert bool
	// AllowDelete names, as KIND/NAME, each Flux controller, CRD, Namespace and PersistentVolumeClaim that
	// the run may prune. NAME may be NAMESPACE/NAME.
	AllowDelete []string
	// SkipChecks leaves the pre-checks out, except the one that AllowDelete answers.
	SkipChecks bool
	// TakeOver claims clusters that bear the stamp of another state.
	TakeOver bool

	// Key makes the request safe to repeat: if one of the last 200 runs was started with it, no other is.
	Key string
	// IfChanged starts a run only if a source, the fleet or a referenced stack has changed since the
	// last, and never with a revision that has failed, or was aborted or rolled back.
	IfChanged bool
	// NoWait returns ErrWaiting at a soak. It is no part of the run, and may differ between calls.
	NoWait bool
}

// String returns the request as flags of the rollout command.
func (r Request) String() string {
	var flags []string
	for _, sync := range slices.Sorted(maps.Keys(r.Revisions)) {
		flags = append(flags, fmt.Sprintf("--revision %s=%s", sync, r.Revisions[sync]))
	}
	for _, flag := range [][2]string{{"select", r.Select}, {"sync", strings.Join(r.Syncs, ",")}, {"from", r.From}, {"allow-delete", strings.Join(r.AllowDelete, ",")}, {"reason", r.Reason}} {
		if flag[1] != "" {
			flags = append(flags, fmt.Sprintf("--%s %q", flag[0], flag[1]))
		}
	}
	switches := map[string]bool{"keep-revisions": r.KeepRevisions, "hotfix": r.Hotfix, "allow-revert": r.AllowRevert, "skip-checks": r.SkipChecks, "take-over": r.TakeOver}
	for _, name := range slices.Sorted(maps.Keys(switches)) {
		if switches[name] {
			flags = append(flags, "--"+name)
		}
	}
	return strings.Join(flags, " ")
}

// clusters checks the request against a fleet, and returns the clusters that it selects, sorted.
func (r Request) clusters(f *fleet.Fleet) ([]string, error) {
	var problems problem.List
	selected, err := f.Select(r.Select)
	problems.Include(problem.Path{"--select"}, err)
	if err == nil && r.Select != "" && len(selected) == 0 {
		problems.Add(problem.Path{"--select"}, "no cluster has labels that match %s; compare it with the fleet file", r.Select)
	}
	if r.Hotfix && strings.TrimSpace(r.Reason) == "" {
		problems.Add(problem.Path{"--hotfix"}, "a hotfix passes over the earlier waves; say why with --reason")
	}
	problems.Include(nil, checkAllowDelete(r.AllowDelete))
	if r.From != "" {
		selected = r.after(f, selected, &problems)
	}
	pinnable := map[string]bool{}
	for _, name := range selected {
		for sync, described := range f.Clusters[name].Syncs {
			pinnable[sync] = pinnable[sync] || pin.Pinnable(described)
		}
	}
	for _, sync := range append(slices.Sorted(maps.Keys(r.Revisions)), r.Syncs...) {
		at := problem.Path{"--revision"}
		revision, isGiven := r.Revisions[sync]
		if !isGiven {
			at = problem.Path{"--sync"}
		}
		switch can, exists := pinnable[sync]; {
		case !exists:
			problems.Add(at, "no cluster of this run has a sync %q; %s", sync, problem.Suggest(sync, slices.Collect(maps.Keys(pinnable))))
		case !can:
			problems.Add(at, "the sync %s follows its source, and cannot be pinned; leave it out", sync)
		case isGiven && revision == "":
			problems.Add(at, "the revision of %s is empty; give a commit, branch, tag or digest", sync)
		}
	}
	return selected, problems.Err()
}

// after leaves out the clusters of the wave From, and of those before it.
func (r Request) after(f *fleet.Fleet, selected []string, problems *problem.List) []string {
	var names []string
	passed := map[string]bool{}
	for _, wave := range f.Members() {
		for _, cluster := range wave.Clusters {
			passed[cluster] = !slices.Contains(names, r.From)
		}
		names = append(names, wave.Name)
	}
	later := slices.DeleteFunc(selected, func(cluster string) bool { return passed[cluster] })
	if !slices.Contains(names, r.From) {
		problems.Add(problem.Path{"--from"}, "there is no wave %q; %s", r.From, problem.Suggest(r.From, names))
	} else if len(later) == 0 {
		problems.Add(problem.Path{"--from"}, "no cluster comes after wave %s; name an earlier one", r.From)
	}
	return later
}
