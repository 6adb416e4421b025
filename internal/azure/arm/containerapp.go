package arm

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"regexp"
	"slices"
)

const appVersion = "2024-03-01"

var (
	workloadID = regexp.MustCompile(`(?i)/providers/Microsoft\.App/(containerApps|jobs)/[^/]+$`)
	daprID     = regexp.MustCompile(`(?i)/providers/Microsoft\.App/managedEnvironments/[^/]+/daprComponents/[^/]+$`)
	jobID      = regexp.MustCompile(`(?i)/jobs/[^/]+$`)
)

// IsWorkload reports whether an ID is that of a container app or a job.
func IsWorkload(id string) bool { return workloadID.MatchString(id) }

// IsDisposable reports whether DeleteDisposable takes an ID: that of a container app, a job or a Dapr
// component. None of them holds data or other resources.
func IsDisposable(id string) bool { return IsWorkload(id) || daprID.MatchString(id) }

// DeleteDisposable deletes a resource, and waits until it is gone.
func (c *Client) DeleteDisposable(ctx context.Context, id string) error {
	if _, err := operate[struct{}](ctx, c, http.MethodDelete, id, appVersion, nil); !errors.Is(err, ErrNotFound) {
		return err
	}
	return nil
}

// Health is how a container app or a job is.
type Health struct {
	// Revision is the app's latest. A job has none.
	Revision string
	// Problem is empty if it is healthy.
	Problem string
	// Final says that waiting will not help.
	Final bool
}

// HealthOf judges an app by its latest revision: while that fails, an older one may still answer.
func (c *Client) HealthOf(ctx context.Context, id string) (Health, error) {
	type resource struct {
		Properties struct{ ProvisioningState, LatestRevisionName, LatestReadyRevisionName string }
	}
	found, err := read[resource](ctx, c, id, appVersion)
	app := found.Properties
	h := Health{Revision: app.LatestRevisionName}
	switch {
	case errors.Is(err, ErrNotFound):
		return Health{Problem: "it does not exist"}, nil
	case err != nil:
		return h, err
	case app.ProvisioningState != "Succeeded":
		h.Problem, h.Final = "its provisioning state is "+app.ProvisioningState, app.ProvisioningState == "Failed"
		return h, nil
	case jobID.MatchString(id):
		return h, nil
	case h.Revision == "":
		h.Problem = "it has no revision"
		return h, nil
	}
	latest, err := read[revision](ctx, c, id+"/revisions/"+h.Revision, appVersion)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return h, err
	}
	if h.Problem, h.Final = latest.judge(app.LatestReadyRevisionName == h.Revision); h.Problem != "" {
		h.Problem = "revision " + h.Revision + " " + h.Problem
	}
	return h, nil
}

type revision struct {
	Properties struct{ ProvisioningState, ProvisioningError, HealthState, RunningState string }
}

func (r revision) judge(ready bool) (problem string, final bool) {
	p := r.Properties
	switch {
	case p.ProvisioningState == "Failed":
		return "could not be provisioned: " + cmp.Or(p.ProvisioningError, "Azure gives no cause"), true
	case p.RunningState == "Failed" || p.RunningState == "ActivationFailed":
		return "has the running state " + p.RunningState + "; see the app's system log", true
	case p.ProvisioningState != "Provisioned":
		return "has the provisioning state " + cmp.Or(p.ProvisioningState, "Unknown"), false
	// The service has more states than its specification lists, so an unknown one is waited out.
	case !slices.Contains([]string{"Running", "RunningAtMaxScale", "ScaledToZero"}, p.RunningState):
		return "has the running state " + cmp.Or(p.RunningState, "Unknown"), false
	case p.HealthState == "Unhealthy": // which it also is while it warms up
		return "fails its probes", false
	case !ready:
		return "is not ready", false
	}
	return "", false
}
