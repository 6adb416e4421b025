package view

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/internal/overview"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

// ControlParameter is the parameter in a form's address that names its control, which opens again if the form fails.
const ControlParameter = "control"

// Control is a button that sends a command, with an optional confirmation.
type Control struct {
	// ID changes with what the control acts on, so that a confirmation which is open closes when that changes.
	ID    string
	Label string
	// Style is primary, danger or empty.
	Style  string
	Action string
	Hidden url.Values
	// Explanation makes the control ask for confirmation, with a button that has the label Confirm.
	Explanation, Confirm string
	Choices              []Choice
	Inputs               []Input
	// IsOpen says that its form has just failed.
	IsOpen bool
	// WhyNot says why the person may not use it.
	WhyNot string
}

// Input is a text field.
type Input struct {
	Name, Label, Hint, Value string
	IsRequired               bool
	// Suggestions are offered while the person types.
	Suggestions []string
}

// Choice is a checkbox.
type Choice struct {
	Name, Value, Label string
	IsChecked          bool
}

// Controls are those that stand in one row.
type Controls []Control

// Reasons returns each reason why one of them cannot be used, once.
func (all Controls) Reasons() []string {
	var reasons []string
	for _, c := range all {
		if c.WhyNot != "" && !slices.Contains(reasons, c.WhyNot) {
			reasons = append(reasons, c.WhyNot)
		}
	}
	return reasons
}

// placeParameters are those that say which run or cluster a page is about, or what it is filtered by.
var placeParameters = []string{"id", "name", "find", "only"}

// control completes a control that sends a command from this page. Unless it says otherwise, it needs the role operator.
func (p Page) control(command string, c Control) Control {
	query := url.Values{"page": {p.Name}, ControlParameter: {c.ID}}
	for _, name := range placeParameters {
		if p.Query.Has(name) {
			query[name] = p.Query[name]
		}
	}
	c.Action = URL(command, query)
	if command != "approve" && !p.IsOperator {
		c.WhyNot = "This needs the role operator, which you do not have in this fleet."
	}
	c.IsOpen = p.Query.Get(ControlParameter) == c.ID
	if c.IsOpen {
		for i, input := range c.Inputs {
			c.Inputs[i].Value = p.Query.Get(input.Name)
		}
		for i, choice := range c.Choices {
			c.Choices[i].IsChecked = slices.Contains(p.Query[choice.Name], choice.Value)
		}
	}
	return c
}

// runControls returns the controls of a run, except its approval. version is that of the fleet's status.
func (p Page) runControls(run overview.Run, version string) Controls {
	var controls Controls
	add := func(command string, c Control) {
		c.ID = command + "-" + run.ID
		c.Hidden = url.Values{"run": {run.ID}}
		if command == "resume" {
			c.Hidden.Set("version", version)
		}
		controls = append(controls, p.control(command, c))
	}
	isOpen := run.Ended.IsZero() && len(run.Waves) > 0
	switch {
	case run.PausedBy != "":
		add("resume", Control{Label: "Resume", Style: "primary"})
	case isOpen:
		add("pause", Control{Label: "Pause…", Explanation: "Clusters that are updating finish, and no others start.", Confirm: "Pause run " + run.ID})
	}
	if run.State == rollout.AwaitingWindow {
		add("ignore-windows", Control{
			Label: "Ignore windows…", Style: "danger", Confirm: "Start now",
			Explanation: "The run starts clusters outside the windows of all its waves. A freeze still holds it.",
			Inputs:      []Input{{Name: "reason", Label: "Reason", IsRequired: true}},
		})
	}
	if skip, isPossible := skipControl(run); isPossible {
		add("skip", skip)
	}
	if isOpen {
		add("abort", Control{Label: "Abort…", Style: "danger", Explanation: "The run ends, and nothing is rolled back.", Confirm: "Abort run " + run.ID})
	}
	return controls
}

// skipControl offers the clusters that have failed or are suspended as checkboxes, and suggests the pending ones.
func skipControl(run overview.Run) (_ Control, isPossible bool) {
	control := Control{
		Label: "Skip clusters…", Confirm: "Skip in run " + run.ID,
		Explanation: "The run leaves them as they are. If they made it fail, it goes on without them.",
	}
	pending := Input{Name: "cluster", Label: "A pending cluster"}
	for _, wave := range run.Waves {
		for _, step := range wave.Steps {
			switch {
			case !step.MaySkip:
			case step.State == rollout.Pending:
				pending.Suggestions = append(pending.Suggestions, step.Cluster)
			default:
				state := string(step.State)
				if step.State == rollout.Healthy { // it can be skipped only because its cluster has been suspended since
					state = string(rollout.Suspended)
				}
				control.Choices = append(control.Choices, Choice{Name: "clusters", Value: step.Cluster, Label: step.Cluster + " (" + state + ")"})
			}
		}
	}
	if len(pending.Suggestions) > 0 {
		control.Inputs = []Input{pending}
	}
	return control, len(control.Choices)+len(control.Inputs) > 0
}

func (p Page) approveControl(run overview.Run, wave overview.RunWave, version string) Control {
	control := Control{
		ID: "approve-" + run.ID + "-" + wave.Name, Label: "Approve wave " + wave.Name, Style: "primary",
		Hidden: url.Values{"run": {run.ID}, "wave": {wave.Name}, "version": {version}},
	}
	switch {
	case !p.IsApprover:
		control.WhyNot = "This needs the role approver, which you do not have in this fleet."
	case wave.ForbidSelfApproval && strings.EqualFold(p.User, run.By):
		control.WhyNot = "You started this run, and wave " + wave.Name + " must be approved by someone else."
	}
	return p.control("approve", control)
}

func (p Page) freezeControl() Control {
	return p.control("freeze", Control{
		ID: "freeze", Label: "Freeze…", Confirm: "Freeze",
		Explanation: "No rollout starts on frozen clusters. Writes that have begun finish, and a rollback still works.",
		Inputs: []Input{
			{Name: "reason", Label: "Reason", IsRequired: true},
			{Name: "select", Label: "Clusters", Hint: "A label selector, such as env=prod. Empty means all."},
			{Name: "until", Label: "Until", Hint: "Such as 72h, or 2027-01-04 09:00 in UTC. Empty means until someone lifts it."},
		},
	})
}

func (p Page) unfreezeControl(freeze rollout.Freeze, status *rollout.Status) Control {
	explanation := "This lifts every freeze with the selector " + freeze.Select + ". Runs that wait for it go on."
	if freeze.Select == "" {
		explanation = "This lifts every freeze of the fleet, including those of some clusters. Runs that wait for them go on."
	}
	newest := status.Freezes[len(status.Freezes)-1]
	return p.control("unfreeze", Control{
		ID: fmt.Sprint("unfreeze-", freeze.Since.UnixNano(), "-", newest.Since.UnixNano()), Label: "Unfreeze…", Explanation: explanation, Confirm: "Unfreeze",
		Hidden: url.Values{"select": {freeze.Select}, "version": {status.Version}},
		Inputs: []Input{{Name: "reason", Label: "Reason", Hint: "It is optional."}},
	})
}

func (p Page) clusterControls(cluster *overview.Cluster) Controls {
	name := cluster.Status.Name
	var controls Controls
	add := func(command string, c Control) {
		c.ID = command
		c.Hidden = url.Values{"cluster": {name}}
		if command == "unsuspend" {
			c.ID = fmt.Sprint(command, "-", cluster.Touched.UnixNano())
			c.Hidden.Set("version", cluster.Version)
		}
		if !cluster.Deployed {
			c.WhyNot = "Nothing has been rolled out to this cluster yet."
		}
		controls = append(controls, p.control(command, c))
	}
	if cluster.Status.State == rollout.Suspended {
		add("unsuspend", Control{
			Label: "Unsuspend…", Style: "primary", Confirm: "Unsuspend " + name,
			Explanation: "Flux applies again, which reverts changes that were made by hand. The cluster catches up in the next run.",
		})
		add("suspend", Control{
			Label: "Suspend again…", Style: "danger", Confirm: "Suspend " + name,
			Explanation: "Use this if a Kustomization below is not suspended, as when the cluster could not be reached the first time.",
		})
	} else {
		add("suspend", Control{
			Label: "Suspend…", Style: "danger", Confirm: "Suspend " + name,
			Explanation: "Flux stops applying, so changes that you make by hand stay. Runs leave the cluster out.",
		})
	}
	add("unlock", Control{
		Label: "Remove Pulumi's locks…", Style: "danger", Confirm: "Remove the locks",
		Explanation: "Use this only after a crash has left a lock, and when no update is running anywhere. It waits until no run is being worked on.",
	})
	return controls
}
