package view

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/internal/overview"
	"github.com/fluxfleet/fluxfleet/automation/portal/internal/review"
	"github.com/fluxfleet/fluxfleet/automation/portal/internal/supervisor"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/internal/plural"
)

// RunCard is a run with its controls.
type RunCard struct {
	overview.Run
	// Awaited is the wave that can be approved now, or nil.
	Awaited  *overview.RunWave
	Stages   []Stage
	Controls Controls
	// RollbackURL leads to the rollback of its syncs. It is empty if that would not undo this run's change, or finish this rollback.
	RollbackURL string
	// IsOwnPage says that the card heads the run's page.
	IsOwnPage bool
}

// Stage is one wave of a run.
type Stage struct {
	overview.RunWave
	// Status is the wave's state or, for the current one, the run's.
	Status string
	// Tone is that of Status, except that a wave which passed with failures does not look clean.
	Tone   string
	States map[rollout.ClusterState]int
	// Done counts the steps that have run to their end, and Failed those that have failed, even if they were skipped afterwards.
	Done, Failed int
	// Problems are the steps that failed or were left out. FailingNow are the other clusters that it has verified or is
	// about to update, and that are failing.
	Problems, FailingNow Causes
	Gates                []Gate
}

func (p Page) newRunCard(run overview.Run, version string) RunCard {
	card := RunCard{Run: run, Awaited: run.AwaitedApproval(), Controls: p.runControls(run, version), IsOwnPage: p.Name == "run"}
	for _, wave := range run.Waves {
		card.Stages = append(card.Stages, newStage(run, wave))
	}
	if undo := run.Undo; undo != nil {
		query := url.Values{"syncs": undo.Syncs, "select": {undo.Select}, "to": {undo.To}}
		maps.DeleteFunc(query, func(_ string, values []string) bool { return strings.Join(values, "") == "" })
		card.RollbackURL = URL("rollback", query)
	}
	return card
}

func newStage(run overview.Run, wave overview.RunWave) Stage {
	stage := Stage{RunWave: wave, Status: label(wave.State), States: map[rollout.ClusterState]int{}}
	if wave.State == overview.WaveCurrent && run.State != rollout.Interrupted {
		stage.Status = label(run.State)
	}
	var problems []rollout.ClusterStatus
	for _, step := range wave.Steps {
		stage.States[step.State]++
		if step.State == rollout.Healthy || step.HasFailed {
			stage.Done++
		}
		if step.HasFailed {
			stage.Failed++
		}
		if step.HasFailed || step.State == rollout.Skipped || step.State == rollout.Suspended {
			problems = append(problems, rollout.ClusterStatus{Name: step.Cluster, State: step.State, Message: step.Message})
		}
	}
	stage.Problems = newCauses(problems)
	stage.Tone = tone(stage.Status)
	if stage.Failed > 0 && (wave.State == overview.WavePassed || wave.State == overview.WaveUnchanged) {
		stage.Tone = "warn"
	}
	return stage
}

// RunPage is one run. If it awaits an approval, the page has all that the approver needs.
type RunPage struct {
	Page
	Card RunCard
	// Approve, Plan and Earlier are set if it does. Earlier are the waves that it has passed, and Later all others.
	Approve        Controls
	Plan           PlanView
	Earlier, Later []Stage
}

// NewRunPage returns the page of a run. The status has the clusters' present health.
func NewRunPage(p Page, run overview.Run, status *rollout.Status) RunPage {
	page := RunPage{Page: p, Card: p.newRunCard(run, status.Version)}
	if wave := page.Card.Awaited; wave != nil {
		page.Approve = Controls{p.approveControl(run, *wave, status.Version)}
	}
	failing := map[string]rollout.ClusterStatus{}
	for _, c := range filter(status.Clusters, isFailing) {
		failing[c.Name] = c
	}
	for _, stage := range page.Card.Stages {
		var failingNow []rollout.ClusterStatus
		for _, step := range stage.Steps {
			if c, isFailingNow := failing[step.Cluster]; isFailingNow && !step.HasFailed && (step.State == rollout.Healthy || stage.State == overview.WaveCurrent) {
				failingNow = append(failingNow, c)
			}
		}
		stage.FailingNow = newCauses(failingNow)
		for _, gate := range stage.RunWave.Gates {
			stage.Gates = append(stage.Gates, Gate{Gate: gate, Chart: newChart(gate)})
		}
		if page.Approve != nil && stage.State != overview.WaveCurrent && stage.State != overview.WaveUpcoming {
			page.Earlier = append(page.Earlier, stage)
		} else {
			page.Later = append(page.Later, stage)
		}
	}
	return page
}

// SetPlan adds the plan of the wave that awaits approval.
func (p *RunPage) SetPlan(result supervisor.Result[*review.Review]) {
	p.Plan = p.newPlanView(result)
	if result.IsPending {
		p.Approve[0].WhyNot = cmp.Or(p.Approve[0].WhyNot, "The plan is still being computed.")
	}
}

// Title is the run and its state, for the browser's tab.
func (p RunPage) Title() string { return "Run " + p.Card.ID + " " + label(p.Card.State) }

// Warnings returns what an approver should know of the earlier waves before anything else.
func (p RunPage) Warnings() []string {
	var warnings []string
	for _, stage := range p.Earlier {
		if stage.Failed > 0 {
			warnings = append(warnings, fmt.Sprintf("%s of wave %s failed in this run.", plural.Count(stage.Failed, "cluster"), stage.Name))
		}
		if stage.FailingNow.Count > 0 {
			warnings = append(warnings, fmt.Sprintf("%s of wave %s passed, and failed later.", plural.Count(stage.FailingNow.Count, "cluster"), stage.Name))
		}
		if stage.States[rollout.Healthy] == 0 {
			warnings = append(warnings, "No cluster of wave "+stage.Name+" has verified this change.")
		}
	}
	return warnings
}
