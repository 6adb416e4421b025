package preview

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff"
	"github.com/fluxfleet/fluxfleet/automation/internal/planner"
	"github.com/fluxfleet/fluxfleet/automation/internal/releases"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// clockSkew is how far a cluster's clock may lag ours before an object that a change created looks older than
// that change.
const clockSkew = 2 * time.Second

// refusedDeletions returns a failure for each protected object that a run would delete without --allow-delete.
func refusedDeletions(deletions []diff.Deletion, plan *rulebook.Plan, known rulebook.Cluster) []string {
	var failures []string
	for _, d := range deletions {
		// A rollback may delete what the undone change created, as long as that loses no data and no controller.
		wasCreatedByChange := d.Created.IsZero() || d.Created.Add(clockSkew).After(known.ChangeBegan)
		isHarmlessUndo := plan.Rollback && wasCreatedByChange && !d.DeletesClaims && !d.IsController && d.MovesTo == ""
		if d.IsProtected() && !isAllowed(d, plan.AllowDelete) && !isHarmlessUndo {
			failures = append(failures, describeRefusal(d, plan.Rollback))
		}
	}
	return failures
}

func isAllowed(d diff.Deletion, allowDelete []string) bool {
	return slices.ContainsFunc(allowDelete, func(entry string) bool {
		kind, name := planner.ParseAllowDelete(entry)
		return kind == d.Kind && (name == d.Name || name == d.Namespace+"/"+d.Name || kind+" "+name == d.DisplayName)
	})
}

func describeRefusal(d diff.Deletion, isRollback bool) string {
	const keepAnnotation = fluxapi.PrunePolicy + ": " + fluxapi.Disabled
	var consequence string
	switch {
	case d.IsController:
		consequence = ", which is one of Flux's controllers"
	case d.Kind == "Namespace" && d.DeletesClaims:
		consequence = ", with the PersistentVolumeClaims in it"
	}
	remedy := "keep it in Git"
	switch {
	case d.MovesTo != "":
		consequence += ", before " + d.MovesTo + " takes it over"
		remedy = "first roll out the annotation " + keepAnnotation + " on it"
	case isRollback:
		remedy = "annotate it in the cluster with " + keepAnnotation
	}
	return fmt.Sprintf("Flux would delete %s%s; %s, or add --allow-delete %s", d.DisplayName, consequence, remedy, strings.Replace(d.DisplayName, " ", "/", 1))
}

// deletions returns what Flux would delete from the cluster.
func (in *inspection) deletions(ctx context.Context, built diff.Result, earlier []earlierRelease) ([]diff.Deletion, error) {
	earlierBuilds := buildsOf(earlier)

	// A run does not ship the commits of a sync that follows its source, but new settings of that sync can prune too.
	if heads := in.followedHeads(ctx); len(heads) > 0 {
		var err error
		built, err = in.buildAtHeads(ctx, in.resolved.Resolved, in.target, heads)
		if err != nil {
			return nil, err
		}
		for n, e := range earlier {
			earlierBuilds[n], err = in.buildAtHeads(ctx, e.resolved, e.target, heads)
			if err != nil {
				return nil, err
			}
		}
	}

	if in.live != nil {
		return in.live.Deletions(ctx, built, in.target.SecretUses, earlierBuilds...)
	}
	return in.deletionsSince(built, earlierBuilds), nil
}

// followedHeads returns the current revision of each sync that follows its source and whose settings change. A
// source that cannot be read is omitted, and the build's notes already call it unchecked.
func (in *inspection) followedHeads(ctx context.Context) map[string]rulebook.Revision {
	if in.known.Target == nil {
		return nil
	}
	heads := map[string]rulebook.Revision{}
	for name, sync := range in.resolved.Syncs() {
		hasNewSettings := slices.Contains(in.changes, rulebook.Difference{Part: rulebook.SettingsPart, Name: name})
		if !hasNewSettings || !sync.Follow || sync.Git == nil && sync.OCI == nil {
			continue
		}
		if head, err := in.builder.head(ctx, name, sync); err == nil {
			heads[name] = head
		}
	}
	return heads
}

// buildAtHeads builds a target, with the given revisions for the syncs that it does not pin.
func (in *inspection) buildAtHeads(ctx context.Context, r *stacks.Resolved, target *rulebook.Target, heads map[string]rulebook.Revision) (diff.Result, error) {
	revisions := maps.Clone(heads)
	maps.Copy(revisions, target.Revisions)
	built, _, err := in.builder.build(ctx, r, revisions)
	return built, err
}

// deletionsSince derives the deletions from the earlier builds alone, for a cluster whose objects cannot be read.
func (in *inspection) deletionsSince(built diff.Result, earlier []diff.Result) []diff.Deletion {
	if slices.ContainsFunc(earlier, func(e diff.Result) bool { return len(e.Failures) > 0 }) {
		in.note(Unchecked, "some deletions, since an earlier release no longer builds")
	}
	rotatesSecret := slices.ContainsFunc(in.changes, func(d rulebook.Difference) bool {
		return d.Part == rulebook.SecretPart && releases.IsValuePath(d.Name)
	})

	var deletions []diff.Deletion
	seen := map[string]bool{}
	for _, e := range earlier {
		gone := built.DeletionsSince(e)
		// The earlier build was made with today's secrets, so it does not show that a rotation renames an object.
		if rotatesSecret {
			gone = append(gone, e.NamedAfterSecrets()...)
		}
		for _, d := range gone {
			name := diff.Name(d.Kind, d.Namespace, d.Name)
			if !seen[name] {
				seen[name] = true
				deletions = append(deletions, d)
			}
		}
	}
	return deletions
}
