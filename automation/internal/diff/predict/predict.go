// Package predict says what Flux and Helm would do to a cluster with a build: which objects they create, change and
// delete, and what the cluster would refuse.
package predict

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/helm"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/live"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// Input is a build, and what it is compared with. Predict changes the builds' objects.
type Input struct {
	Built diff.Result
	// Earlier are the builds that may have written what the cluster runs, the latest first.
	Earlier []diff.Result
	// UndoesLatest says that the run takes the first of those back, and that Flux could build it.
	UndoesLatest bool
	// WithoutRun is the first of those with the latest revision of each source that follows, where Earlier has the
	// revision that the cluster has fetched. It is nil if there is no such source, or the cluster cannot be read.
	WithoutRun *diff.Result
	// Live is nil if the cluster's objects cannot be read. The last of Earlier then stands for them.
	Live *live.Cluster
	Flux diff.Flux
	// Installs are Flux's own objects, if the run writes them.
	Installs []*object.Manifest
	// Charts renders the HelmReleases. If it is nil, their objects are left out.
	Charts *helm.Renderer

	// HasExtra says that the run also writes resources of the caller's, which are not known.
	HasExtra bool

	// SecretUses says which live objects are named after a secret.
	SecretUses redact.Uses
	// IsSecret reports whether a text contains one of the secrets that fluxfleet writes.
	IsSecret func(text string) bool
	// RotatesSecret says that one of those has a new value. The earlier builds were made with the new one.
	RotatesSecret bool
}

// Prediction is what would happen.
type Prediction struct {
	// Changes include the Deletions, except those that wait for a Kustomization to be resumed.
	Changes   []change.Object
	Deletions []Deletion
	// Failures will certainly stop Flux. Warnings may, or say that something is probably not as intended.
	Failures, Warnings []string
	// Unchecked says which checks could not run, and Unpredicted what may change without being among the Changes.
	Unchecked, Unpredicted []string
}

// predictor holds the state of one prediction.
type predictor struct {
	Input
	result Prediction

	helm     helm.Comparison
	releases []helm.Outcome
	applies  []*apply
	// unchanged are the objects that need no apply, because the cluster cannot be read and the baseline has the same.
	unchanged []*object.Manifest
	// secretNames are the masked names of the objects that are named after a secret.
	secretNames []string
	// newKinds are those for which no dry run was possible, because the cluster does not have them yet.
	newKinds []string
	// hashes replaces the stand-ins in the names of generated Secrets.
	hashes *strings.Replacer
}

// Predict returns what applying a build would do. Its only error is the context's. A step that cannot run is among
// the failures, and does not stop the others: the deletions are needed even by a run that skips the checks.
func Predict(ctx context.Context, in Input) (Prediction, error) {
	p := &predictor{Input: in, hashes: strings.NewReplacer()}
	uses := in.SecretUses.With(in.Built.SecretUses)
	for _, build := range in.Earlier {
		uses = uses.With(build.SecretUses)
	}
	p.secretNames = uses.Names
	for _, step := range []func(context.Context) error{p.renderReleases, p.resolveNames, p.applyAll, p.findDeletions, p.judge} {
		p.failIfUnable(step(ctx))
	}
	p.noteAbandoned()
	p.listChanges()
	for _, lines := range []*[]string{&p.result.Failures, &p.result.Warnings, &p.result.Unchecked, &p.result.Unpredicted} {
		seen := map[string]bool{}
		*lines = slices.DeleteFunc(*lines, func(line string) bool {
			isRepeat := seen[line]
			seen[line] = true
			return isRepeat
		})
		for i, line := range *lines {
			(*lines)[i] = p.hashes.Replace(line)
		}
	}
	return p.result, ctx.Err()
}

// noteAbandoned names the requests that an overloaded API server did not answer, since some steps go on without an answer.
func (p *predictor) noteAbandoned() {
	if p.Live != nil && len(p.Live.Abandoned()) > 0 {
		p.unchecked("part of the plan, since the API server kept answering 429 Too Many Requests when asked to %s", strings.Join(p.Live.Abandoned(), ", "))
	}
}

// baseline returns the earlier build that the cluster most likely runs, or a zero one. Without live objects that is
// the last healthy one, since a failed one may have been applied only in part. A rollback returns to that one, so
// it is compared with what it undoes.
func (p *predictor) baseline() diff.Result {
	switch {
	case len(p.Earlier) == 0:
		return diff.Result{}
	case p.Live != nil || p.UndoesLatest:
		return p.Earlier[0]
	default:
		return p.Earlier[len(p.Earlier)-1]
	}
}

// withoutRun returns what Flux would apply if there were no run.
func (p *predictor) withoutRun() diff.Result {
	if p.WithoutRun != nil {
		return *p.WithoutRun
	}
	return p.baseline()
}

// failIfUnable records the error of a check that could not run.
func (p *predictor) failIfUnable(err error) {
	if err != nil {
		p.result.Failures = append(p.result.Failures, "a check could not run: "+err.Error())
	}
}

func (p *predictor) warn(format string, args ...any) {
	p.result.Warnings = append(p.result.Warnings, fmt.Sprintf(format, args...))
}

func (p *predictor) unchecked(format string, args ...any) {
	p.result.Unchecked = append(p.result.Unchecked, fmt.Sprintf(format, args...))
}

func (p *predictor) unpredicted(format string, args ...any) {
	p.result.Unpredicted = append(p.result.Unpredicted, fmt.Sprintf(format, args...))
}
