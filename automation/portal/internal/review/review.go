// Package review arranges a plan for someone who has to decide on it: what fails and what is deleted come first, and the
// clusters that have the same diff share it.
package review

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// Review is a plan as a page shows it.
type Review struct {
	// Run, Digest, Blocked, Notes, Summary and Shipments are the plan's.
	Run, Digest, Blocked string
	Notes                []string
	Summary              change.Summary
	Shipments            []rollout.Shipment
	// Deletions are the objects that are deleted or recreated anywhere, those with data first.
	Deletions []change.Item
	Waves     []Wave
	// Fingerprint changes with anything that the waves show.
	Fingerprint string
}

// Wave is one wave of a Review.
type Wave struct {
	Name        string
	Size        int
	Concurrency int
	Approval    bool
	// Groups have the clusters that change, those with deletions first.
	Groups []Group
	// Unchanged are the clusters that stay as they are. LeftOut are those that the run does not write to, by the reason.
	Unchanged []string
	LeftOut   []change.Item
}

// Group is the clusters of a wave that have the same diff.
type Group struct {
	Clusters []string
	// Lines are the diff: failed pre-checks, deletions, the other workloads, and then fluxfleet's own resources.
	Lines []string
	// IsDestructive says that it has a deletion.
	IsDestructive bool
}

// Of returns the review of a plan, or nil for nil.
func Of(plan *rollout.Plan) *Review {
	if plan == nil {
		return nil
	}
	r := &Review{Run: plan.Run, Digest: plan.Digest, Blocked: plan.Blocked, Notes: plan.Notes, Summary: plan.Summary, Shipments: plan.Shipments}
	if plan.Run != "" { // they name the freezes and windows of that moment, which the run's own status keeps current
		r.Notes = nil
	}
	var deletions []change.Item
	indexOf := map[string]int{}
	for _, planned := range plan.Waves {
		r.Waves = append(r.Waves, waveOf(planned))
		for _, c := range planned.Clusters {
			deleted, _ := split(c.WorkloadChanges, c.ResourceChanges)
			for _, o := range deleted {
				deletions = addItem(deletions, indexOf, o.Headline(), c.Name)
			}
		}
	}
	r.Deletions = withFirst(deletions, func(item change.Item) bool { return strings.HasSuffix(item.Text, change.DataWarning) })
	r.Fingerprint = fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, r.Waves)))
	return r
}

func waveOf(planned rollout.PlannedWave) Wave {
	wave := Wave{Name: planned.Name, Size: len(planned.Clusters), Concurrency: min(planned.Concurrency, len(planned.Clusters)), Approval: planned.Approval}
	groupOf, reasons := map[string]int{}, map[string]int{}
	for _, c := range planned.Clusters {
		if c.LeftOut != "" {
			wave.LeftOut = addItem(wave.LeftOut, reasons, c.LeftOut, c.Name)
			continue
		}
		group := diffOf(c)
		if len(group.Lines) == 0 {
			wave.Unchanged = append(wave.Unchanged, c.Name)
			continue
		}
		text := strings.Join(group.Lines, "\n")
		if _, exists := groupOf[text]; !exists {
			groupOf[text] = len(wave.Groups)
			wave.Groups = append(wave.Groups, group)
		}
		same := &wave.Groups[groupOf[text]]
		same.Clusters = append(same.Clusters, c.Name)
	}
	wave.Groups = withFirst(wave.Groups, func(g Group) bool { return g.IsDestructive })
	return wave
}

// diffOf returns a cluster's diff. It has only the number of failed pre-checks, because the summary lists those.
func diffOf(c rollout.PlannedCluster) Group {
	var group Group
	if len(c.Failures) > 0 {
		group.Lines = []string{fmt.Sprintf("! pre-checks that failed: %d", len(c.Failures))}
	}
	deleted, others := split(c.WorkloadChanges, c.ResourceChanges)
	group.IsDestructive = len(deleted) > 0
	group.Lines = slices.Concat(group.Lines, change.Lines(deleted), change.Lines(others))
	for _, part := range c.Changes {
		group.Lines = append(group.Lines, "# changes "+part)
	}
	for i, line := range group.Lines {
		group.Lines[i] = redact.PrintableLine(line)
	}
	return group
}

// split separates the objects that are deleted or recreated from the others. It takes them out of their Helm releases, so that
// they can be listed first.
func split(lists ...[]change.Object) (deleted, others []change.Object) {
	for _, o := range slices.Concat(lists...) {
		if o.Action != change.Delete && o.Action != change.Recreate || o.IsNoise() {
			others = append(others, o)
			continue
		}
		if o.HelmRelease != "" {
			o.Reason = strings.TrimSuffix("in HelmRelease "+o.HelmRelease+"; "+o.Reason, "; ")
			o.HelmRelease = ""
		}
		deleted = append(deleted, o)
	}
	return withFirst(deleted, func(o change.Object) bool { return o.DeletesData }), others
}

// addItem adds a cluster to the item with a text. indexOf locates the items by their texts.
func addItem(items []change.Item, indexOf map[string]int, text, cluster string) []change.Item {
	index, exists := indexOf[text]
	if !exists {
		indexOf[text] = len(items)
		return append(items, change.Item{Text: text, Clusters: []string{cluster}})
	}
	items[index].Clusters = append(items[index].Clusters, cluster)
	return items
}

// withFirst returns the elements that match before the others, and otherwise keeps their order.
func withFirst[T any](all []T, matches func(T) bool) []T {
	var first, rest []T
	for _, element := range all {
		if matches(element) {
			first = append(first, element)
		} else {
			rest = append(rest, element)
		}
	}
	return append(first, rest...)
}
