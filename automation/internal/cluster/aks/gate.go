package aks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/internal/azure/arm"
)

// lookPause keeps a fleet within ARM's limit on reads.
const lookPause = 2 * time.Second

type gate struct {
	*Cluster
	want health.Want
	// patched holds, for each configuration whose provider we have set again, its status's time then.
	patched         map[string]time.Time
	begun, lastLook time.Time
}

// HealthCheck looks at what the cluster's agent has reported to ARM.
func (c *Cluster) HealthCheck(want health.Want) health.Check {
	return (&gate{Cluster: c, want: want, patched: map[string]time.Time{}, begun: time.Now()}).look
}

func (g *gate) look(ctx context.Context) health.Report {
	select {
	case <-ctx.Done():
	case <-time.After(time.Until(g.lastLook.Add(lookPause))):
	}
	g.lastLook = time.Now()

	worst, revisions, damaged := health.Report{Verdict: health.Healthy}, map[string]string{}, false
	for _, name := range slices.Sorted(maps.Keys(g.want.Syncs)) {
		sync := g.want.Syncs[name]
		found, err := g.configuration(ctx, sync.ObjectName)
		report := health.Report{Verdict: health.Healthy}
		switch {
		case errors.Is(err, arm.ErrNotFound):
			report, damaged = health.Report{Verdict: health.Unhealthy, Message: "the configuration " + sync.ObjectName + " is missing"}, true
		case err != nil:
			return health.Report{Verdict: health.Unknown, Message: "cannot read the cluster: " + err.Error()}
		case sync.Awaited():
			report = g.judge(ctx, found, g.want.Revisions[name])
		}
		if synced := found.Properties.SourceSyncedCommitID; synced != "" {
			revisions[name] = health.HashOf(synced)
		}
		if worst.Verdict == health.Healthy || report.Verdict == health.Unhealthy {
			worst = report
		}
	}
	worst.Revisions, worst.Drifted = revisions, damaged
	return worst
}

func (g *gate) judge(ctx context.Context, found arm.Configuration, revision string) health.Report {
	p := found.Properties
	say := func(verdict health.Verdict, trouble, detail string) health.Report {
		return health.Report{Verdict: verdict, Message: "the configuration " + found.Name + " " + trouble, Detail: detail}
	}
	// What was reported before a change says nothing about it.
	stale, awaitedSince := g.patched[found.Name], time.Time{}
	if before, existed := g.before[found.Name]; existed && !reflect.DeepEqual(before.Properties.Spec, p.Spec) {
		stale, awaitedSince = cmp.Or(stale, before.Properties.StatusUpdatedAt), g.begun
	}
	provider := g.wanted[found.Name].GitRepository.Provider
	switch {
	case p.ProvisioningState == "Failed":
		return say(health.Unhealthy, "failed in ARM", p.ErrorMessage)
	case p.Suspend:
		return say(health.Unhealthy, "was suspended by hand; lift that with `az k8s-configuration flux update --suspend false`", "")
	case (provider == "Azure" || provider == "GitHub") && !strings.EqualFold(p.GitRepository.Provider, provider):
		return g.setProvider(ctx, found, provider, say(health.Unhealthy, "lacks the provider "+provider+" in ARM, which drops it; ask Azure support about this cluster", ""))
	case !hasReported(found, stale, awaitedSince):
		return say(health.Progressing, "has not been reported on since it was written", "")
	}

	cause, hasCause := deepestCause(p.Statuses)
	switch {
	case cause.Kind == "GitRepository" && refusesSignIn.MatchString(cause.message) && provider == "Azure":
		return g.setProvider(ctx, found, provider, say(health.Unhealthy,
			"cannot sign in to Azure DevOps; add the cluster's Flux identity to the organisation, with the right to read the repository", cause.message))
	case cause.Kind == "GitRepository" && refusesSignIn.MatchString(cause.message) && provider == "GitHub":
		return g.setProvider(ctx, found, provider, say(health.Unhealthy, "cannot sign in as the GitHub App; check its IDs, its key and its installation", cause.message))
	case revision != "" && health.HashOf(p.SourceSyncedCommitID) != revision && !strings.HasSuffix(cause.Kind, "Repository"):
		return say(health.Progressing, "has yet to sync "+health.Short(revision), "")
	case hasCause:
		return cause.report(found.SystemData.LastModifiedAt)
	case p.ComplianceState != "Compliant" || len(p.Statuses) == 0:
		return say(health.Progressing, "is "+p.ComplianceState, "")
	}
	return checkApplied(found, revision)
}

var refusesSignIn = regexp.MustCompile(`(?i)authentication|authorization|unauthorized|credential|AADSTS|\b40[13]\b`)

// setProvider writes the provider once more. Clusters have been seen to miss it, with no error,
// until a PATCH set it (https://github.com/Azure/AKS/issues/4189).
func (g *gate) setProvider(ctx context.Context, found arm.Configuration, provider string, failure health.Report) health.Report {
	if _, tried := g.patched[found.Name]; tried || !g.want.AllowWrites {
		return failure
	}
	if err := g.patch(ctx, found.Name, map[string]any{"gitRepository": map[string]string{"provider": provider}}); err != nil {
		return health.Report{Verdict: health.Unknown, Message: "cannot set the provider of " + found.Name + ": " + err.Error()}
	}
	g.patched[found.Name] = found.Properties.StatusUpdatedAt
	return health.Report{Verdict: health.Progressing, Message: "the configuration " + found.Name + " has had its provider set again"}
}

// checkApplied catches a kustomization that is still compliant with the commit before.
func checkApplied(found arm.Configuration, revision string) health.Report {
	for _, o := range found.Properties.Statuses {
		key, isOurs := strings.CutPrefix(o.Name, found.Name+"-")
		if _, listed := found.Properties.Kustomizations[key]; !isOurs || !listed || o.Kind != "Kustomization" {
			continue
		}
		if message := objectOf(o).message; strings.Contains(message, "Applied revision") && !strings.Contains(message, revision) {
			return health.Report{Verdict: health.Progressing, Message: fmt.Sprintf("Kustomization %s has yet to apply %s", o.Name, health.Short(revision))}
		}
	}
	return health.Report{Verdict: health.Healthy}
}
