package fake

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/live"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// connection implements cluster.Cluster.
type connection struct {
	kind *Kind
	name string
}

func (c connection) Identify(ctx context.Context) (identity string, err error) {
	c.kind.mu.Lock()
	stalled := c.kind.stateOf(c.name).stalled
	c.kind.mu.Unlock()
	if stalled != nil {
		select {
		case <-stalled:
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
	err = c.kind.request(c.name, func(s *clusterState) error {
		identity = cmp.Or(s.faults.Identity, "uid-of-"+c.name)
		return nil
	})
	return identity, err
}

func (connection) Preflight(context.Context, cluster.Earlier, bool) error { return nil }

func (connection) Diagnose(context.Context, bool) (cluster.Advice, error) {
	return cluster.Advice{}, nil
}

func (c connection) Stamp(_ context.Context, stateID string, takeOver bool) error {
	return c.kind.request(c.name, func(s *clusterState) error {
		if s.Stamp != "" && stateID != "" && s.Stamp != stateID && !takeOver {
			return cluster.ErrOtherState
		}
		s.Stamp = stateID
		return nil
	})
}

func (connection) PrecreateCRDs(context.Context, *stacks.Resolved) {}

func (connection) HastenNewObjects(context.Context, gitops.Syncs) {}

func (connection) BeforeApply(_ context.Context, _ cluster.Stack, r *stacks.Resolved) (*stacks.Resolved, error) {
	return r, nil
}

func (connection) BeforeRemoval(context.Context, cluster.Stack) error { return nil }

func (c connection) HealthCheck(want health.Want) health.Check {
	return func(context.Context) health.Report {
		var report health.Report
		err := c.kind.request(c.name, func(s *clusterState) error {
			report = s.health(want, c.kind.badRevisions)
			if want.WithTree {
				report.Tree = treeOf(want, report)
			}
			return nil
		})
		if err != nil {
			return health.Report{Verdict: health.Unknown, Message: "cannot read the cluster: " + err.Error()}
		}
		return report
	}
}

// health calls every fault final, so that no test has to wait for a timeout.
func (s *clusterState) health(want health.Want, badRevisions map[string]bool) health.Report {
	report := health.Report{Verdict: health.Healthy, Revisions: map[string]string{}}
	fail := func(message string) {
		report.Verdict = health.Unhealthy
		report.Message = message
	}
	hasBadPin := slices.ContainsFunc(slices.Collect(maps.Keys(badRevisions)), func(bad string) bool { return strings.Contains(s.Patches, bad) })
	for name, wanted := range want.Syncs {
		revision, exists := s.Sources[wanted.ObjectName]
		if revision != "" {
			report.Revisions[name] = revision
		}
		switch {
		case !exists:
			report.Drifted = true
			fail("the source of sync " + name + " is missing")
		case want.Revisions[name] != "" && want.Revisions[name] != revision:
			fail("the source of sync " + name + " has another revision")
		case slices.Contains(s.Held, name) && (!want.IgnoreHold || want.AllowWrites):
			report.Held = append(report.Held, name)
			fail("sync " + name + " " + health.OnHold)
		case s.faults.Unhealthy || badRevisions[revision] || hasBadPin:
			fail("Deployment default/<b>web</b> is not ready") // the markup is for tests of the portal's escaping
		}
	}
	return report
}

// treeOf gives each sync one Kustomization with one Deployment, which has any problem of the cluster.
func treeOf(want health.Want, result health.Report) []health.Object {
	var roots []health.Object
	for _, name := range slices.Sorted(maps.Keys(want.Syncs)) {
		deployment := health.Object{Kind: "Deployment", Namespace: "default", Name: "web", State: health.ObjectReady}
		if result.Verdict != health.Healthy {
			deployment.State = health.ObjectNotReady
			deployment.Problem = "is not ready"
			deployment.Detail = result.Message
		}
		kustomization := health.Object{Kind: "Kustomization", Namespace: want.Namespace, Name: name, State: health.ObjectReady, Revision: result.Revisions[name]}
		kustomization.Add(deployment)
		root := health.Object{Kind: "Sync", Name: name, State: health.ObjectReady}
		root.Add(kustomization)
		roots = append(roots, root)
	}
	return roots
}

func (connection) Live() (*live.Cluster, error) { return nil, nil }

func (connection) ConfigurationDrift(context.Context) ([]string, error) { return nil, nil }

func (c connection) Hold(_ context.Context, _ time.Duration, groups ...gitops.Syncs) error {
	return c.kind.request(c.name, func(s *clusterState) error {
		for _, syncs := range groups {
			s.Held = slices.AppendSeq(s.Held, maps.Keys(syncs))
		}
		slices.Sort(s.Held)
		s.Held = slices.Compact(s.Held)
		return nil
	})
}

func (c connection) LiftHold(_ context.Context, want health.Want) (stillHeld []string, err error) {
	err = c.kind.request(c.name, func(s *clusterState) error {
		s.Held = slices.DeleteFunc(s.Held, func(name string) bool {
			hasFetched := want.Revisions[name] == "" || want.Revisions[name] == s.Sources[want.Syncs[name].ObjectName]
			return hasFetched && want.Scope.Has(name)
		})
		stillHeld = slices.DeleteFunc(slices.Clone(s.Held), func(name string) bool { return !want.Scope.Has(name) })
		return nil
	})
	return stillHeld, err
}

func (c connection) Suspend(_ context.Context, _ health.Want, suspend bool) error {
	return c.kind.request(c.name, func(s *clusterState) error {
		s.Suspended = suspend
		return nil
	})
}
