package rollout

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// protectedKinds holds each kind that can be protected, by the names that kubectl takes for it.
var protectedKinds = map[string]string{
	"deployment": "Deployment", "deployments": "Deployment", "deploy": "Deployment",
	"namespace": "Namespace", "namespaces": "Namespace", "ns": "Namespace",
	"customresourcedefinition": "CustomResourceDefinition", "customresourcedefinitions": "CustomResourceDefinition", "crd": "CustomResourceDefinition", "crds": "CustomResourceDefinition",
	"persistentvolumeclaim": "PersistentVolumeClaim", "persistentvolumeclaims": "PersistentVolumeClaim", "pvc": "PersistentVolumeClaim",
}

// parseAllowed reads KIND/NAME. The kind is empty if it is not one that is protected.
func parseAllowed(entry string) (kind, name string) {
	kind, name, _ = strings.Cut(strings.TrimSpace(entry), "/")
	kind, _, _ = strings.Cut(kind, ".") // kubectl prints the group after it
	return protectedKinds[strings.ToLower(kind)], name
}

func checkAllowDelete(entries []string) error {
	var problems problem.List
	for _, entry := range entries {
		if kind, name := parseAllowed(entry); kind == "" || name == "" {
			problems.Add(problem.Path{"--allow-delete"}, "%.100q names no Namespace, CustomResourceDefinition, PersistentVolumeClaim or Deployment of Flux; "+
				"give KIND/NAME as the refusal does, such as Namespace/shop", entry)
		}
	}
	return problems.Err()
}

func isAllowed(d diff.Deletion, entries []string) bool {
	return slices.ContainsFunc(entries, func(entry string) bool {
		kind, name := parseAllowed(entry)
		return kind == d.Kind && (name == d.Name || name == d.Namespace+"/"+d.Name || kind+" "+name == d.Shown)
	})
}

// clockSkew is how far a cluster's clock may be behind ours before what a change created looks older than it.
const clockSkew = 2 * time.Second

// refusedDeletions returns a failure for each protected object that a run would delete unasked.
func refusedDeletions(deletions []diff.Deletion, plan *rulebook.Plan, known rulebook.Cluster) (failures []string) {
	for _, d := range deletions {
		isFromUndoneChange := plan.Rollback && (d.Created.IsZero() || d.Created.Add(clockSkew).After(known.ChangeBegan))
		if !d.IsProtected() || isAllowed(d, plan.AllowDelete) || isFromUndoneChange && !d.TakesClaims && !d.IsController && d.MovesTo == "" {
			continue
		}
		var loss string
		if d.IsController {
			loss = ", which is one of Flux's controllers"
		} else if d.Kind == "Namespace" && d.TakesClaims {
			loss = ", with the PersistentVolumeClaims in it"
		}
		remedy := "keep it in Git"
		if plan.Rollback {
			remedy = "annotate it in the cluster with kustomize.toolkit.fluxcd.io/prune: disabled"
		}
		if d.MovesTo != "" {
			loss += ", before " + d.MovesTo + " takes it over"
			remedy = "first roll out the annotation kustomize.toolkit.fluxcd.io/prune: disabled on it"
		}
		failures = append(failures, fmt.Sprintf("Flux would delete %s%s; %s, or add --allow-delete %s", d.Shown, loss, remedy, strings.Replace(d.Shown, " ", "/", 1)))
	}
	return failures
}

// deletions returns what Flux would delete. Before and earlier are the releases that may have written what runs.
func (i *inspector) deletions(ctx context.Context, in *inspection, before []*stacks.Resolved, built diff.Result, earlier []diff.Result) (_ []diff.Deletion, err error) {
	// A run does not ship the commits of a sync that follows its source, but its new settings can prune too.
	if heads := i.followedHeads(ctx, in); len(heads) > 0 {
		buildAtHeads := func(r *stacks.Resolved, target *rulebook.Target) (diff.Result, error) {
			atHeads := rulebook.Target{Release: rulebook.Release{Revisions: maps.Clone(heads)}}
			maps.Copy(atHeads.Revisions, target.Revisions)
			result, _, err := i.build(ctx, r, &atHeads)
			return result, err
		}
		if built, err = buildAtHeads(in.resolved, in.target); err != nil {
			return nil, err
		}
		earlier = slices.Clone(earlier)
		for n, target := range in.known.Written() {
			if earlier[n], err = buildAtHeads(before[n], target); err != nil {
				return nil, err
			}
		}
	}
	if in.live != nil {
		return in.live.Deletions(ctx, built, in.target.SecretUses, earlier...)
	}
	return in.deletionsSince(built, earlier), nil
}

// followedHeads returns the present revision of each sync that follows its source and whose settings change.
// One that cannot be read stays unchecked, as the plan's notes say.
func (i *inspector) followedHeads(ctx context.Context, in *inspection) map[string]rulebook.Revision {
	i.resolving.Lock()
	defer i.resolving.Unlock()
	i.heads.Env = i.env
	heads := map[string]rulebook.Revision{}
	for name, sync := range in.resolved.Syncs() {
		changes := slices.Contains(in.changes, rulebook.Difference{Part: rulebook.SettingsPart, Name: name})
		if !changes || !sync.Follow || sync.Git == nil && sync.OCI == nil || in.known.Target == nil {
			continue
		}
		if head, err := i.heads.Resolve(ctx, name, sync, ""); err == nil {
			heads[name] = head
		}
	}
	return heads
}

// deletionsSince works deletions out from the earlier builds alone.
func (in *inspection) deletionsSince(built diff.Result, earlier []diff.Result) (deletions []diff.Deletion) {
	seen := map[string]bool{}
	for _, old := range earlier {
		if note := unchecked + "some deletions, since an earlier release no longer builds"; len(old.Failures) > 0 && !slices.Contains(in.planned.Notes, note) {
			in.planned.Notes = append(in.planned.Notes, note)
		}
		gone := built.DeletionsSince(old)
		// The earlier build was made with today's secrets, so it does not show an object that a rotation renames.
		if slices.ContainsFunc(in.changes, func(d rulebook.Difference) bool { return d.Part == rulebook.SecretPart && isValue(d.Name) }) {
			gone = append(gone, old.NamedAfterSecrets()...)
		}
		for _, d := range gone {
			if name := fmt.Sprint(d.Kind, " ", d.Namespace, "/", d.Name); !seen[name] {
				seen[name], deletions = true, append(deletions, d)
			}
		}
	}
	return deletions
}
