package planner

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/allowdelete"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// Request has the fields of rollout.Request, which documents them.
type Request struct {
	Run string

	Revisions     map[string]string
	Select        string
	Syncs         []string
	From          string
	KeepRevisions bool

	Hotfix        bool
	Reason        string
	AllowRevert   bool
	AllowDelete   []string
	SkipChecks    bool
	TakeOver      bool
	IgnoreWindows bool

	Key       string
	Expect    string
	IfChanged bool
	NoWait    bool

	Wave        string
	ListCommits bool
}

// String returns the request as flags of the rollout command. The record stores the result, and compares it
// with later requests, so the order of the flags must not change. An override of the windows is not part of it, because
// that can be added to a run at any time.
func (r Request) String() string {
	var flags []string
	for _, name := range slices.Sorted(maps.Keys(r.Revisions)) {
		flags = append(flags, fmt.Sprintf("--revision %s=%s", name, r.Revisions[name]))
	}
	addValue := func(name, value string) {
		if value != "" {
			flags = append(flags, fmt.Sprintf("--%s %q", name, value))
		}
	}
	addValue("select", r.Select)
	addValue("sync", strings.Join(r.Syncs, ","))
	addValue("from", r.From)
	addValue("allow-delete", strings.Join(r.AllowDelete, ","))
	if r.Hotfix || !r.IgnoreWindows {
		addValue("reason", r.Reason)
	}

	addSwitch := func(name string, isSet bool) {
		if isSet {
			flags = append(flags, "--"+name)
		}
	}
	addSwitch("allow-revert", r.AllowRevert)
	addSwitch("hotfix", r.Hotfix)
	addSwitch("keep-revisions", r.KeepRevisions)
	addSwitch("skip-checks", r.SkipChecks)
	addSwitch("take-over", r.TakeOver)
	return strings.Join(flags, " ")
}

// Scope returns the syncs that the request may change.
func (r Request) Scope() desired.Scope {
	if len(r.Syncs) == 0 {
		return nil
	}
	return desired.NewScope(slices.AppendSeq(slices.Clone(r.Syncs), maps.Keys(r.Revisions))...)
}

// ValidateOverride refuses an override of the windows that gives no reason.
func (r Request) ValidateOverride() error {
	var problems problem.List
	if r.IgnoreWindows && strings.TrimSpace(r.Reason) == "" {
		problems.Add(problem.Path{"--ignore-windows"}, "an override is recorded with its reason; say why with --reason")
	}
	return problems.Err()
}

// SelectClusters returns the clusters that match the selector of --select, sorted. It is a problem if there are none.
func SelectClusters(f *fleet.Fleet, selector string) ([]string, error) {
	var problems problem.List
	selected, err := f.Select(selector)
	problems.Include(problem.Path{"--select"}, err)
	if err == nil && selector != "" && len(selected) == 0 {
		problems.Add(problem.Path{"--select"}, "no cluster has labels that match %s; compare it with the fleet file", selector)
	}
	return selected, problems.Err()
}

// selectClusters validates the request against a fleet, and returns the clusters that it selects, sorted.
func (r Request) selectClusters(f *fleet.Fleet) ([]string, error) {
	var problems problem.List
	selected, err := SelectClusters(f, r.Select)
	problems.Include(nil, err)
	if r.Hotfix && strings.TrimSpace(r.Reason) == "" {
		problems.Add(problem.Path{"--hotfix"}, "a hotfix skips the earlier waves; say why with --reason")
	}
	problems.Include(nil, allowdelete.Validate(r.AllowDelete))
	if r.From != "" {
		selected = r.clustersAfterFrom(f, selected, &problems)
	}
	r.validateSyncs(f, selected, &problems)
	return selected, problems.Err()
}

// clustersAfterFrom returns those of the selected clusters whose wave comes after the wave From.
func (r Request) clustersAfterFrom(f *fleet.Fleet, selected []string, problems *problem.List) []string {
	var waves []string
	isExcluded := map[string]bool{}
	for _, wave := range f.Members() {
		for _, name := range wave.Clusters {
			isExcluded[name] = !slices.Contains(waves, r.From)
		}
		waves = append(waves, wave.Name)
	}
	later := slices.DeleteFunc(selected, func(name string) bool { return isExcluded[name] })
	switch {
	case !slices.Contains(waves, r.From):
		problems.Add(problem.Path{"--from"}, "there is no wave %q; %s", r.From, problem.Suggest(r.From, waves))
	case len(later) == 0:
		problems.Add(problem.Path{"--from"}, "no cluster comes after wave %s; name an earlier one", r.From)
	}
	return later
}

// validateSyncs checks that each sync that the request names exists on a selected cluster, and can be pinned if it gets a revision.
func (r Request) validateSyncs(f *fleet.Fleet, selected []string, problems *problem.List) {
	pinnable := map[string]bool{}
	for _, clusterName := range selected {
		for name, sync := range f.Clusters[clusterName].Syncs {
			pinnable[name] = pinnable[name] || pin.Pinnable(sync)
		}
	}
	for _, name := range append(slices.Sorted(maps.Keys(r.Revisions)), r.Syncs...) {
		revision, hasRevision := r.Revisions[name]
		flag := problem.Path{"--sync"}
		if hasRevision {
			flag = problem.Path{"--revision"}
		}
		isPinnable, exists := pinnable[name]
		switch {
		case !exists:
			problems.Add(flag, "no cluster of this run has a sync %q; %s", name, problem.Suggest(name, slices.Collect(maps.Keys(pinnable))))
		case hasRevision && !isPinnable:
			problems.Add(flag, "the sync %s follows its source, and cannot be pinned; leave it out", name)
		case hasRevision && revision == "":
			problems.Add(flag, "the revision of %s is empty; give a commit, branch, tag or digest", name)
		}
	}
}
