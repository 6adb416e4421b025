package dispatch

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/internal/planner"
	"github.com/fluxfleet/fluxfleet/automation/internal/rollback"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
)

// errPlanChanged refuses a request whose Expect is not the digest of the run that it leads to.
var errPlanChanged = planner.Conflict(errors.New("the plan has changed since you read it, so nothing was started; read the new plan, and try again"))

func checkDigest(expected, actual string) error {
	if expected != "" && expected != actual {
		return errPlanChanged
	}
	return nil
}

// digestOfOpen stands for the plan of an open run, which is frozen.
func digestOfOpen(number int) string { return fmt.Sprint("run-", number) }

// checkChoice checks a request's Expect against the open run that it leads to or, if there is none, against the planned one.
func checkChoice(request planner.Request, open *planner.OpenRun, planned *planner.Run) error {
	switch {
	case request.Expect == "":
		return nil
	case open == nil:
		return checkDigest(request.Expect, digestOfRollout(planned, request))
	case request.Expect != digestOfOpen(open.Number):
		return planner.Conflict(fmt.Errorf("the plan that you read was not started, since %s; read the plan again", open.Standing))
	default:
		return nil
	}
}

// digestOfRollout covers each cluster's move and the waves' rules. It has the names of the secrets that change, and not their
// fingerprints, because some tokens differ each time they are read.
func digestOfRollout(run *planner.Run, request planner.Request) string {
	parts := []string{run.Plan.Request, fmt.Sprint(run.Plan.Replaces, run.Plan.RollBackOnFailure, request.IgnoreWindows)}
	for _, wave := range run.Plan.Waves {
		for target := range wave.AllTargets() {
			known := run.Known[target.Cluster]
			changes := desired.Describe(known.Changes(target.Release))
			parts = append(parts, target.Cluster, known.LastWritten().PlainDigest(), target.PlainDigest(), changes, strconv.FormatBool(known.Suspended))
		}
		wave.Targets = nil
		wave.Commits = nil
		rules, _ := json.Marshal(wave) // the record stores it as JSON too
		parts = append(parts, string(rules))
	}
	return digestOf(parts)
}

// digestOfRollback covers the changes that are undone, the clusters that may be written to, and the other runs that are aborted.
// aborted are those that the request has ended already.
func digestOfRollback(aim *rollback.Aim, request rollback.Request, aborted []int) string {
	var parts []string
	others := slices.Clone(aborted)
	for _, open := range aim.Conflicts {
		others = append(others, open.Number)
	}
	for change := range aim.Undone {
		parts = append(parts, fmt.Sprint("undo ", change.Piece, " of ", change.Run))
		others = slices.DeleteFunc(others, func(other int) bool { return other == change.Run })
	}
	for _, other := range others {
		parts = append(parts, fmt.Sprint("abort ", other))
	}
	slices.Sort(parts)
	return digestOf(append(slices.Compact(parts), request.String(), strings.Join(aim.Selected, " ")))
}

func digestOf(parts []string) string {
	return fmt.Sprintf("%.12x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}
