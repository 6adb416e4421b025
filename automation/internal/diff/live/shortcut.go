package live

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fluxcd/pkg/ssa/jsondiff"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxfleet/fluxfleet/automation/internal/await"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/managedfields"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/automation/internal/throttle"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// An API server answers a dry run in three steps: it merges the manifest into the object, passes the result through
// admission, and validates it. A dry run is skipped only if none of them can change or refuse the object. Package
// managedfields has the proof for the first step, and this file those for the other two.

// shortcut is the permission to skip dry runs for the objects of one kind.
type shortcut struct {
	resource *resource
	// schemaChanged is when the kind's CRD last changed. It is zero if no object is older than its schema.
	schemaChanged time.Time

	// One object gets its dry run anyway, in case the server has rules that its API does not show.
	sample                              sync.Once
	isSampleAccepted, isSampleForbidden bool
}

// skipsDryRun reports whether it is certain that a dry run would be accepted, and change nothing.
func (c *Cluster) skipsDryRun(ctx context.Context, desired, live *object.Manifest, options Options) bool {
	found, exists := c.shortcuts.Load(desired.GroupVersionKind())
	if !exists || options.Manager != fluxapi.KustomizeFieldManager || options.As.Name != "" || mayHaveIgnoredFields(live, options) {
		return false
	}
	s := found.(*shortcut)
	applied, isSame := managedfields.MergeChangesNothing(desired, live)
	if !isSame || !applied.After(s.schemaChanged) || live.GetDeletionTimestamp() != nil || object.SkipsUpdate(desired, live) {
		return false
	}
	if !c.hasPassedFluxsDryRun(ctx, live) {
		return false
	}
	s.sample.Do(func() {
		outcome, err := c.askServer(ctx, desired, live, options)
		s.isSampleAccepted = err == nil && outcome.Refusal == nil && outcome.Action == ""
		s.isSampleForbidden = err == nil && outcome.Refusal != nil && outcome.Refusal.Reason == NotPermitted
	})
	if !s.isSampleForbidden {
		return s.isSampleAccepted
	}
	// That sample has shown nothing, so it stands only for the objects whose dry runs would show nothing either.
	isAllowed, err := c.may(ctx, "patch", s.resource.GroupVersionResource, desired.GetNamespace())
	return err == nil && !isAllowed
}

// hasPassedFluxsDryRun reports whether an object is in the inventory of a Kustomization that is ready and not suspended. Flux
// makes a dry run of each of those at every reconciliation, which meets even the admission that the API does not show.
func (c *Cluster) hasPassedFluxsDryRun(ctx context.Context, live *object.Manifest) bool {
	owner := object.OwnerOf(live)
	passed, _ := c.passed.Get(owner.String(), func() (map[string]bool, error) {
		k, err := c.Find(ctx, owner)
		if err != nil || !object.IsReady(k) || object.KustomizationSpecOf(k).Suspend {
			return nil, err
		}
		ids := map[string]bool{}
		for _, entry := range Inventory(k) {
			ids[object.IDOf(entry)] = true
		}
		return ids, nil
	})
	return passed[object.IDOf(live)]
}

// mayHaveIgnoredFields is also true for rules that do not compile, which only a dry run reports.
func mayHaveIgnoredFields(o *object.Manifest, options Options) bool {
	rules, err := jsondiff.CompileIgnoreRules(options.Ignore)
	for selector := range rules {
		if selector.MatchUnstructured(o) {
			return true
		}
	}
	return err != nil
}

// findShortcuts gives a shortcut to each kind whose updates pass no admission. If it cannot read something, there is none.
func (c *Cluster) findShortcuts(ctx context.Context, kinds []*resource) {
	rules, err := c.admission.Get("", func() ([]admissionv1.RuleWithOperations, error) { return c.admissionRules(ctx) })
	if err != nil {
		return
	}
	await.Each(kinds, throttle.MaxInFlight, func(_ int, r *resource) {
		// The server's built-in admission also acts on updates of these two.
		hasBuiltInAdmission := r.Group == "" && (r.kind == "Pod" || r.kind == "PersistentVolumeClaim")
		if hasBuiltInAdmission || slices.ContainsFunc(rules, r.isUpdateMatchedBy) {
			return
		}
		if changed, isKnown := c.lastSchemaChange(ctx, r); isKnown {
			c.shortcuts.LoadOrStore(r.groupVersionKind(), &shortcut{resource: r, schemaChanged: changed})
		}
	})
}

// admissionRules returns the rules of all webhooks and policies. It ignores their selectors, conditions and bindings,
// which can only narrow them.
func (c *Cluster) admissionRules(ctx context.Context) ([]admissionv1.RuleWithOperations, error) {
	kinds := []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "MutatingAdmissionPolicy", "ValidatingAdmissionPolicy"}
	lists, errs := make([][]*object.Manifest, len(kinds)), make([]error, len(kinds))
	await.Each(kinds, len(kinds), func(n int, kind string) {
		var r *resource
		r, errs[n] = c.resourceOf(ctx, admissionv1.SchemeGroupVersion.WithKind(kind))
		if r != nil {
			lists[n], errs[n] = c.listAll(ctx, r, "")
		} else if strings.HasSuffix(kind, "WebhookConfiguration") { // every server has these, so discovery has failed
			errs[n] = errUnknownKind
		}
	})
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	var rules []admissionv1.RuleWithOperations
	for _, o := range slices.Concat(lists...) {
		var configuration struct {
			Webhooks []struct {
				Rules []admissionv1.RuleWithOperations `json:"rules"`
			} `json:"webhooks"`
			Spec struct {
				MatchConstraints admissionv1.MatchResources `json:"matchConstraints"`
			} `json:"spec"`
		}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &configuration); err != nil {
			return nil, err
		}
		for _, webhook := range configuration.Webhooks {
			rules = append(rules, webhook.Rules...)
		}
		for _, rule := range configuration.Spec.MatchConstraints.ResourceRules {
			rules = append(rules, rule.RuleWithOperations)
		}
	}
	return rules, nil
}

// isUpdateMatchedBy ignores the rule's versions, because by default a rule for one also applies to the others.
func (r *resource) isUpdateMatchedBy(rule admissionv1.RuleWithOperations) bool {
	matchesResource := slices.ContainsFunc(rule.Resources, func(pattern string) bool {
		name, subresource, _ := strings.Cut(pattern, "/")
		return (name == "*" || name == r.Resource) && (subresource == "" || subresource == "*")
	})
	matchesGroup := slices.Contains(rule.APIGroups, "*") || slices.Contains(rule.APIGroups, r.Group)
	matchesUpdate := slices.Contains(rule.Operations, admissionv1.OperationAll) || slices.Contains(rule.Operations, admissionv1.Update)
	return matchesResource && matchesGroup && matchesUpdate
}

// lastSchemaChange returns when a kind's validation may have become stricter. Kubernetes keeps the stored objects of its own
// kinds valid. Nothing is known of a kind that an extension server has, or that has a transition rule.
func (c *Cluster) lastSchemaChange(ctx context.Context, r *resource) (changed time.Time, isKnown bool) {
	if object.IsBuiltIn(r.Group) {
		return time.Time{}, true
	}
	crdKind := schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}
	crd, err := c.get(ctx, crdKind, "", r.GroupResource().String())
	if err != nil || hasTransitionRule(crd.Object["spec"]) {
		return time.Time{}, false
	}
	if crd.GetGeneration() == 1 {
		return time.Time{}, true
	}
	changed = managedfields.LastChange(crd)
	return changed, !changed.IsZero()
}

// hasTransitionRule reports whether part of a CRD has a rule that reads oldSelf. Such a rule can accept an object's creation or
// change, and then refuse it unchanged. The usual rule for an immutable field cannot, and so does not count.
func hasTransitionRule(node any) bool {
	switch node := node.(type) {
	case []any:
		return slices.ContainsFunc(node, hasTransitionRule)
	case map[string]any:
		rule, _ := node["rule"].(string)
		if strings.Contains(rule, "oldSelf") && rule != "self == oldSelf" {
			return true
		}
		for _, child := range node {
			if hasTransitionRule(child) {
				return true
			}
		}
	}
	return false
}
