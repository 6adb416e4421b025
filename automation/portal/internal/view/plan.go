package view

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/automation/internal/overview"
	"github.com/fluxfleet/fluxfleet/automation/portal/internal/review"
	"github.com/fluxfleet/fluxfleet/automation/portal/internal/supervisor"
)

// Limits on what a plan shows at once. The diff of a single cluster has neither.
const (
	maxGroupsShown = 6
	maxLinesShown  = 1000
	maxItemsShown  = 12
)

// PlanView is a plan that may still be computed, or may have failed.
type PlanView struct {
	// Review is nil while IsPending, and after an error other than a failed pre-check.
	*review.Review
	IsPending bool
	Err       error
	At        time.Time
	Lists     []ItemList
	Diffs     []WaveDiff
	// Only is the cluster whose diff alone is shown, and Place the page's other parameters.
	Only  string
	Place url.Values
	// IsShortened says that some diffs are left out or cut.
	IsShortened bool
}

// ItemList is one list of the summary.
type ItemList struct {
	Title, Tone string
	Shown, Rest []change.Item
}

// WaveDiff is the diffs of one wave.
type WaveDiff struct {
	review.Wave
	Groups []DiffGroup
	// MoreGroups counts the different diffs that are not shown.
	MoreGroups int
}

// DiffGroup is a diff that some clusters share.
type DiffGroup struct {
	Clusters  []string
	Text      string
	MoreLines int
}

func (p Page) newPlanView(result supervisor.Result[*review.Review]) PlanView {
	view := PlanView{IsPending: result.IsPending, At: result.At, Only: strings.TrimSpace(p.Query.Get("only")), Place: maps.Clone(p.Query)}
	view.Place.Del("only")
	switch {
	case result.IsPending:
		return view
	case result.Value == nil:
		view.Err = result.Err
		return view
	}
	view.Review = result.Value
	view.addList("Failed pre-checks", "bad", view.Summary.Failures)
	view.addList("Deletions", "bad", view.Deletions)
	view.addList("Charts", "idle", view.Summary.Charts)
	view.addList("Images", "idle", view.Summary.Images)
	view.addList("Warnings, and what is not predicted", "warn", view.Summary.Notes)
	for _, wave := range view.Waves {
		view.Diffs = append(view.Diffs, view.newWaveDiff(wave))
	}
	return view
}

// addList adds a list that is not empty. An item that applies to every cluster does not name them.
func (v *PlanView) addList(title, tone string, all []change.Item) {
	if len(all) == 0 {
		return
	}
	items := slices.Clone(all)
	for i, item := range items {
		if len(item.Clusters) == v.Summary.Clusters {
			items[i].Clusters = nil
		}
	}
	shown := min(len(items), maxItemsShown)
	v.Lists = append(v.Lists, ItemList{Title: title, Tone: tone, Shown: items[:shown], Rest: items[shown:]})
}

func (v *PlanView) newWaveDiff(wave review.Wave) WaveDiff {
	diff := WaveDiff{Wave: wave}
	for _, group := range wave.Groups {
		lines := len(group.Lines)
		switch {
		case v.Only != "" && !slices.Contains(group.Clusters, v.Only), len(diff.Groups) == maxGroupsShown:
			diff.MoreGroups++
			v.IsShortened = true
			continue
		case v.Only == "" && lines > maxLinesShown:
			lines = maxLinesShown
			v.IsShortened = true
		}
		diff.Groups = append(diff.Groups, DiffGroup{Clusters: group.Clusters, Text: strings.Join(group.Lines[:lines], "\n"), MoreLines: len(group.Lines) - lines})
	}
	return diff
}

// PlanPage is the plan of a rollout or a rollback, with the form that chooses it and the button that starts it.
type PlanPage struct {
	Page
	Title string
	// Subject changes when the plan is no longer the one that was read.
	Subject string
	Plan    PlanView
	// Syncs and Inputs are the usual options. MoreInputs and Switches are folded away unless one of them is set.
	Syncs, Switches    []Choice
	Inputs, MoreInputs []Input
	HasMoreSet         bool
	// HasOptions is false for the plan of an open run.
	HasOptions bool
	// Start submits the form of the options, so one that was edited and not planned again is refused like any other change.
	Start Controls
}

// NewRolloutPage returns the plan of a rollout. options are the fields of its request.
func NewRolloutPage(p Page, fleet *overview.Overview, options url.Values, result supervisor.Result[*review.Review]) PlanPage {
	page := PlanPage{
		Page: p, Title: "Roll out", HasOptions: !options.Has("run"),
		Inputs: []Input{selectInput},
		MoreInputs: []Input{
			{Name: "revisions", Label: "Revisions", Hint: "--revision, such as shop=v1.4.2"},
			{Name: "from", Label: "Promote from wave", Hint: "--from"},
			allowDeleteInput,
			{Name: "reason", Label: "Reason", Hint: "--reason, which a hotfix and ignoring the windows require"},
		},
		Switches: []Choice{
			{Name: "keepRevisions", Label: "Change only values and settings (--keep-revisions)"},
			{Name: "hotfix", Label: "Bypass the earlier waves (--hotfix)"},
			{Name: "allowRevert", Label: "Allow an older or rolled-back revision (--allow-revert)"},
			{Name: "ignoreWindows", Label: "Start outside the windows (--ignore-windows)"},
			skipChecksSwitch,
		},
	}
	if !page.HasOptions {
		page.Title = "What run " + options.Get("run") + " has left to do"
	}
	page.complete(fleet, options, result, "rollout", Control{Label: "Start this rollout", Style: "primary"})
	return page
}

// NewRollbackPage is NewRolloutPage for a rollback.
func NewRollbackPage(p Page, fleet *overview.Overview, options url.Values, result supervisor.Result[*review.Review]) PlanPage {
	page := PlanPage{
		Page: p, Title: "Roll back", HasOptions: true,
		Inputs:     []Input{selectInput, {Name: "to", Label: "To run", Hint: "Empty undoes the latest change"}},
		MoreInputs: []Input{allowDeleteInput},
		Switches:   []Choice{skipChecksSwitch},
	}
	page.complete(fleet, options, result, "rollback", Control{Label: "Roll these clusters back", Style: "danger"})
	return page
}

// The options that both kinds of request have.
var (
	selectInput      = Input{Name: "select", Label: "Clusters", Hint: "A label selector. Empty means all"}
	allowDeleteInput = Input{Name: "allowDelete", Label: "Protected objects that may be deleted", Hint: "--allow-delete, such as Namespace/old"}
	skipChecksSwitch = Choice{Name: "skipChecks", Label: "Go on although pre-checks fail (--skip-checks)"}
)

// complete fills the form in from the options, and adds the plan with the control that sends a command to start it.
func (p *PlanPage) complete(fleet *overview.Overview, options url.Values, result supervisor.Result[*review.Review], command string, start Control) {
	scope := Words(options["syncs"])
	names := slices.Clone(scope) // a rollback may be for a sync that has left the fleet
	for _, sync := range fleet.Syncs {
		names = append(names, sync.Name)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		p.Syncs = append(p.Syncs, Choice{Name: "syncs", Value: name, Label: name, IsChecked: slices.Contains(scope, name)})
	}
	for i, input := range p.Inputs {
		p.Inputs[i].Value = options.Get(input.Name)
	}
	for i, input := range p.MoreInputs {
		p.MoreInputs[i].Value = strings.Join(options[input.Name], " ")
		p.HasMoreSet = p.HasMoreSet || options.Has(input.Name)
	}
	for i, choice := range p.Switches {
		p.Switches[i].Value = "true"
		p.Switches[i].IsChecked = options.Has(choice.Name) && options.Get(choice.Name) != "false"
		p.HasMoreSet = p.HasMoreSet || options.Has(choice.Name)
	}

	p.Plan = p.newPlanView(result)
	p.Plan.Place = options
	if p.Plan.Review == nil || p.Plan.Run != "" {
		return
	}
	p.Subject = p.Plan.Digest
	start.ID = "start"
	if len(p.Plan.Summary.Failures) > 0 && !options.Has("skipChecks") {
		start.WhyNot = "A pre-check has failed, so this would be refused."
	}
	if p.Plan.Blocked != "" {
		start.WhyNot = "This cannot start now: " + p.Plan.Blocked + "."
	}
	start = p.control(command, start)
	start.Action += fmt.Sprintf("&key=%s-%d", p.Plan.Digest, result.At.UnixNano()) // everyone who reads this plan starts the same run
	p.Start = Controls{start}
}
