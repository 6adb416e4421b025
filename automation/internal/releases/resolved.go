package releases

import (
	"cmp"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/substitute"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
	"github.com/fluxfleet/fluxfleet/internal/redact"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// maxMessageLength limits, in characters, a message that is displayed or recorded.
const maxMessageLength = 1000

// Resolved is a cluster's resolved description, together with the target that it belongs to. It holds secrets,
// and masks them in text.
type Resolved struct {
	*stacks.Resolved
	// Target says where secrets appear in the cluster's manifests. It is nil for a description without a release.
	Target *rulebook.Target
	// Tree is what is nested in that target.
	Tree pin.Tree
}

// Want returns what a healthy cluster runs when it has this release.
func (r *Resolved) Want() health.Want {
	want := health.Want{
		Namespace: r.Namespace(), Controllers: r.Controllers(), Syncs: r.Syncs(), Scope: r.Target.Scope, Revisions: Hashes(r.Target),
		PodIdentity: r.PodIdentityControllers(), Nested: map[string]health.Nested{}, TagPins: map[string]string{},
	}
	for name, sync := range want.Syncs {
		for key, k := range sync.Kustomizations {
			addNested(want.Nested, change.Name(fluxapi.Kustomization, sync.Namespace, k.ObjectName), r.Tree.Syncs[name][key])
		}
	}
	for _, node := range r.Tree.Nodes() {
		if pinned := r.Target.Pins[node.Name]; pinned.Tag != "" {
			want.TagPins[node.Name] = pinned.Hash
		}
	}
	return want
}

// addNested adds the Kustomizations among some nodes, and those below them.
func addNested(all map[string]health.Nested, parent string, nodes []pin.Node) {
	for _, node := range nodes {
		if _, isListed := all[node.Name]; node.IsKustomization() && !isListed {
			all[node.Name] = health.Nested{Parent: parent, Pins: pin.Patches(node.Children)}
			addNested(all, node.Name, node.Children)
		}
	}
}

// Inspection is the result of a health check, with what Flux has applied. It contains no secret.
type Inspection struct {
	rulebook.Result
	Tree        []health.Object
	FluxVersion string
	// Following names what Flux updates without a run, each with the reason.
	Following []string
}

// Result converts a health report into a result that can be displayed and recorded.
func (r *Resolved) Result(report health.Report) rulebook.Result {
	result := rulebook.Result{State: rulebook.Unhealthy, Message: r.Describe(report), Revisions: report.Running()}
	switch report.Verdict {
	case health.Healthy:
		result.State = rulebook.Healthy
	case health.Unknown:
		result.State = rulebook.Unreachable
	case health.Progressing, health.Unhealthy:
	}
	return result
}

// Describe returns a health report as a message without secrets.
func (r *Resolved) Describe(report health.Report) string {
	report.Detail = r.RedactReport(report.Detail)
	if r.LacksSecretValues() && !r.Target.FullyBuilt { // then any object name from Git could contain a secret
		report.Message = cmp.Or(report.Summary, report.Message)
	}
	return r.Message(report.String())
}

// MaskTree removes the secrets from a health report's tree, as Describe does from its message.
func (r *Resolved) MaskTree(objects []health.Object) { r.maskTree(objects, 0) }

func (r *Resolved) maskTree(objects []health.Object, depth int) {
	const firstDepthFromGit = 2 // above it are the syncs, and their own objects
	for i := range objects {
		o := &objects[i]
		o.Problem = r.Message(o.Problem)
		o.Detail = r.Message(r.RedactReport(o.Detail))
		o.Revision = r.Message(o.Revision)
		qualified := strings.TrimPrefix(r.Mask(change.Name(o.Kind, o.Namespace, o.Name)), o.Kind+" ")
		if depth >= firstDepthFromGit && r.LacksSecretValues() && !r.Target.FullyBuilt {
			qualified = ""
		}
		masked := change.Named("", "Object "+qualified)
		o.Namespace = masked.Namespace
		o.Name = masked.Name
		r.maskTree(o.Children, depth+1)
	}
}

// Message masks the secrets in a text, and shortens it for display and for the record. A nil Resolved only
// shortens it, so callers can use it for an error from before the description was resolved.
func (r *Resolved) Message(text string) string {
	if r != nil {
		text = r.Mask(text)
	}
	runes := []rune(text)
	if len(runes) <= maxMessageLength {
		return text
	}
	const half = maxMessageLength / 2
	return string(runes[:half]) + " … " + string(runes[len(runes)-half:])
}

// MaskError returns an error with the Message of another, which errors.Is and errors.As still see through.
func (r *Resolved) MaskError(err error) error { return redact.Error(err, r.Message) }

// Mask hides the cluster's secrets in a text: in the names of objects, in values derived from them, and verbatim.
func (r *Resolved) Mask(text string) string { return r.MaskValues(r.secretUses().MaskNames(text)) }

// MaskValues is Mask for a text in which the names of objects are already masked.
func (r *Resolved) MaskValues(text string) string {
	text = r.Redact(text)
	expressions := r.secretUses().Expressions
	if len(expressions) == 0 {
		return text
	}
	for _, sync := range r.Syncs() {
		text = redact.Mask(text, substitute.EvaluateExpressions(expressions, textValuesOf(sync)))
	}
	return text
}

func (r *Resolved) secretUses() redact.Uses {
	if r.Target == nil {
		return redact.Uses{}
	}
	return r.Target.SecretUses
}

// textValuesOf returns those of a sync's values and secrets that are text.
func textValuesOf(sync gitops.Sync) map[string]string {
	values := map[string]string{}
	for _, group := range []pulumi.Map{sync.Values, sync.Secrets} {
		for name, value := range group {
			if text, isText := value.(pulumi.String); isText {
				values[name] = string(text)
			}
		}
	}
	return values
}
