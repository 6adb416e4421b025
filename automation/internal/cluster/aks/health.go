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
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

const (
	// minCheckInterval keeps a fleet within ARM's limit on reads.
	minCheckInterval = 2 * time.Second
	// statusTolerance is how much older than the latest write a status may be, and still count as fresh.
	statusTolerance = 2 * time.Second
	// strictPeriod is how long a newer status is awaited before statusTolerance applies.
	strictPeriod = 30 * time.Second
)

// healthChecker checks one cluster repeatedly.
type healthChecker struct {
	cluster *Cluster
	want    health.Want
	// providerPatched holds the configurations whose Git provider the checker has set again.
	providerPatched  map[string]providerPatch
	start, lastCheck time.Time
}

// providerPatch is what a configuration was like before its Git provider was set again.
type providerPatch struct {
	before  arm.Configuration
	failure health.Report
}

// wasIgnored reports whether ARM ignored the patch, as it does with one that changes nothing. No new status follows then.
func (p providerPatch) wasIgnored(now arm.Configuration) bool {
	return now.SystemData.LastModifiedAt.Equal(p.before.SystemData.LastModifiedAt) && now.Properties.ProvisioningState == "Succeeded"
}

// HealthCheck returns a check of the status that the cluster's agent has reported to ARM.
func (c *Cluster) HealthCheck(want health.Want) health.Check {
	return newHealthChecker(c, want).check
}

func newHealthChecker(c *Cluster, want health.Want) *healthChecker {
	return &healthChecker{cluster: c, want: want, providerPatched: map[string]providerPatch{}, start: time.Now()}
}

func (h *healthChecker) check(ctx context.Context) health.Report {
	select {
	case <-ctx.Done():
	case <-time.After(time.Until(h.lastCheck.Add(minCheckInterval))):
	}
	h.lastCheck = time.Now()

	worst := health.Report{Verdict: health.Healthy}
	revisions := map[string]string{}
	drifted := false
	var tree []health.Object
	for _, name := range slices.Sorted(maps.Keys(h.want.Syncs)) {
		sync := h.want.Syncs[name]
		configuration, err := h.cluster.getConfiguration(ctx, sync.ObjectName)
		result := health.Report{Verdict: health.Healthy}
		switch {
		case errors.Is(err, arm.ErrNotFound):
			result = reportOn(sync.ObjectName, health.Unhealthy, "is missing", "")
			drifted = true
		case err != nil:
			return health.Report{Verdict: health.Unknown, Message: "cannot read the cluster: " + err.Error()}
		case sync.Awaited():
			result = h.checkConfiguration(ctx, configuration, h.want.Revisions[name])
		}
		if h.want.WithTree {
			tree = append(tree, treeOf(name, configuration, result))
		}
		if synced := syncedRevision(configuration); synced != "" {
			revisions[name] = synced
		}
		if worst.Verdict == health.Healthy || result.Verdict == health.Unhealthy {
			worst = result
		}
	}
	worst.Revisions = revisions
	worst.Drifted = drifted
	worst.Tree = tree
	return worst
}

// reportOn returns a report about a configuration.
func reportOn(name string, verdict health.Verdict, problem, detail string) health.Report {
	return health.Report{Verdict: verdict, Message: "the configuration " + name + " " + problem, Detail: detail}
}

// authenticationFailure recognises the message of a source that the Git host has rejected.
var authenticationFailure = regexp.MustCompile(`(?i)authentication|authorization|unauthorized|credential|AADSTS|\b40[13]\b`)

// checkConfiguration checks one configuration. An empty revision accepts any.
func (h *healthChecker) checkConfiguration(ctx context.Context, configuration arm.Configuration, revision string) health.Report {
	name := configuration.Name
	p := configuration.Properties
	provider := h.cluster.wanted[name].GitRepository.Provider
	needsProvider := provider == "Azure" || provider == "GitHub"
	patch, wasPatched := h.providerPatched[name]
	switch {
	case p.ProvisioningState == "Failed":
		return reportOn(name, health.Unhealthy, "failed in ARM", p.ErrorMessage)
	case p.Suspend:
		return reportOn(name, health.Unhealthy, "was suspended by hand; resume it with `az k8s-configuration flux update --suspend false`", "")
	case needsProvider && !strings.EqualFold(p.GitRepository.Provider, provider):
		problem := "lacks the provider " + provider + " because ARM does not store it; ask Azure support about this cluster"
		return h.retryProvider(ctx, configuration, provider, reportOn(name, health.Unhealthy, problem, ""))
	case wasPatched && !h.statusIsFresh(configuration): // a timeout reports this, so it includes the remedy
		return health.Report{Verdict: health.Progressing, Message: patch.failure.Message + " (no status has followed a retry yet)", Detail: patch.failure.Detail}
	case !h.statusIsFresh(configuration):
		return reportOn(name, health.Progressing, "has had no status report since it was written", "")
	}

	cause, hasCause := deepestCause(p.Statuses)
	isRejected := cause.Kind == fluxapi.GitRepository && authenticationFailure.MatchString(cause.message)
	isBehind := revision != "" && syncedRevision(configuration) != revision
	switch {
	case isRejected && provider == "Azure":
		const problem = "cannot sign in to Azure DevOps; add the cluster's Flux identity to the organisation, with permission to read the repository"
		return h.retryProvider(ctx, configuration, provider, reportOn(name, health.Unhealthy, problem, cause.message))
	case isRejected && provider == "GitHub":
		const problem = "cannot sign in as the GitHub App; check its IDs, its key and its installation"
		return h.retryProvider(ctx, configuration, provider, reportOn(name, health.Unhealthy, problem, cause.message))
	case isBehind && !cause.isRepository(): // a repository that is not ready is the better explanation
		return reportOn(name, health.Progressing, "has not synced revision "+health.Short(revision)+" yet", "")
	case hasCause:
		return cause.report(configuration.SystemData.LastModifiedAt)
	case p.ComplianceState != "Compliant" || len(p.Statuses) == 0:
		return reportOn(name, health.Progressing, "is "+p.ComplianceState, "")
	}
	return checkApplied(configuration, revision)
}

// artifactDigest finds the digest in an OCIRepository's message "stored artifact for digest '…'".
var artifactDigest = regexp.MustCompile(`\bsha\d+:[0-9a-f]{64,}`)

// syncedRevision returns the commit or digest that a configuration's source has, or "". Microsoft describes
// sourceSyncedCommitId only for commits, so a digest is taken from the source's own status if that has one.
func syncedRevision(configuration arm.Configuration) string {
	for _, status := range configuration.Properties.Statuses {
		isSource := status.Kind == fluxapi.OCIRepository && status.Name == configuration.Name && status.Namespace == configuration.Properties.Namespace
		source := newFluxObject(status)
		if digest := artifactDigest.FindString(source.message); isSource && source.ready == "True" && digest != "" {
			return digest
		}
	}
	return health.HashOf(configuration.Properties.SourceSyncedCommitID)
}

// statusIsFresh reports whether a configuration's status was reported after the latest change to it.
func (h *healthChecker) statusIsFresh(configuration arm.Configuration) bool {
	var staleStatus, waitingSince time.Time
	if patch, wasPatched := h.providerPatched[configuration.Name]; wasPatched && !patch.wasIgnored(configuration) {
		staleStatus = patch.before.Properties.StatusUpdatedAt
	}
	before, existed := h.cluster.beforeWrite[configuration.Name]
	if existed && !reflect.DeepEqual(before.Properties.Spec, configuration.Properties.Spec) {
		staleStatus = cmp.Or(staleStatus, before.Properties.StatusUpdatedAt)
		waitingSince = h.start
	}
	return hasFreshStatus(configuration, staleStatus, waitingSince)
}

// hasFreshStatus reports whether a configuration's status is newer than both staleStatus and the latest write, by
// ARM's own clock.
//
// ARM may count a status report itself as a write, which statusTolerance allows for. But the tolerance would also
// accept a status from just before a real write. So it applies only after strictPeriod has passed since waitingSince.
func hasFreshStatus(c arm.Configuration, staleStatus, waitingSince time.Time) bool {
	tolerance := statusTolerance
	if time.Since(waitingSince) < strictPeriod {
		tolerance = 0
	}
	reportedAt := c.Properties.StatusUpdatedAt
	followsWrite := reportedAt.Add(tolerance).After(c.SystemData.LastModifiedAt)
	return c.Properties.ProvisioningState == "Succeeded" && reportedAt.After(staleStatus) && followsWrite
}

// retryProvider sets a configuration's Git provider again, or returns failure if that has been tried or writes
// are not allowed. Some clusters have silently ignored the provider until a PATCH set it
// (https://github.com/Azure/AKS/issues/4189).
func (h *healthChecker) retryProvider(ctx context.Context, configuration arm.Configuration, provider string, failure health.Report) health.Report {
	name := configuration.Name
	if _, tried := h.providerPatched[name]; tried || !h.want.AllowWrites {
		return failure
	}
	patch := map[string]any{"gitRepository": map[string]string{"provider": provider}}
	if err := h.cluster.patchConfiguration(ctx, name, patch); err != nil {
		return health.Report{Verdict: health.Unknown, Message: "cannot set the provider of " + name + ": " + err.Error()}
	}
	h.providerPatched[name] = providerPatch{before: configuration, failure: failure}
	return reportOn(name, health.Progressing, "has had its provider set again", "")
}

// checkApplied finds a kustomization that is compliant, but still at the previous revision.
func checkApplied(configuration arm.Configuration, revision string) health.Report {
	for _, status := range configuration.Properties.Statuses {
		key, hasPrefix := strings.CutPrefix(status.Name, fluxapi.KustomizationName(configuration.Name, ""))
		_, isListed := configuration.Properties.Kustomizations[key]
		if status.Kind != fluxapi.Kustomization || !hasPrefix || !isListed {
			continue
		}
		message := newFluxObject(status).message
		if strings.Contains(message, "Applied revision") && !strings.Contains(message, revision) {
			return health.Report{Verdict: health.Progressing, Message: fmt.Sprintf("Kustomization %s has not applied revision %s yet", status.Name, health.Short(revision))}
		}
	}
	return health.Report{Verdict: health.Healthy}
}
