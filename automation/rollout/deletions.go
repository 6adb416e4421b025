package rollout

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/internal/problem"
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
