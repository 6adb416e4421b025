package armops

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"regexp"
	"slices"

	"github.com/fluxfleet/fluxfleet/internal/azure/arm"
)

const appVersion = "2024-03-01"

var (
	workloadID = regexp.MustCompile(`(?i)/providers/Microsoft\.App/(containerApps|jobs)/[^/]+$`)
	daprID     = regexp.MustCompile(`(?i)/providers/Microsoft\.App/managedEnvironments/[^/]+/daprComponents/[^/]+$`)
	jobID      = regexp.MustCompile(`(?i)/jobs/[^/]+$`)
)

// IsWorkload reports whether an ID is that of a container app or a job.
func IsWorkload(id string) bool { return workloadID.MatchString(id) }

// IsPrunable reports whether an ID is that of a container app, a job or a Dapr component. These are safe to
// delete, because they hold neither data nor other resources.
func IsPrunable(id string) bool { return IsWorkload(id) || daprID.MatchString(id) }

// Prune deletes a resource for which IsPrunable is true, and waits until it is gone.
func (c *Client) Prune(ctx context.Context, id string) error {
	_, err := runOperation[struct{}](ctx, c, http.MethodDelete, id, appVersion, nil)
	if errors.Is(err, arm.ErrNotFound) {
		return nil
	}
	return err
}

// Health is the health of a container app or a job.
type Health struct {
	// Revision is the app's latest revision. A job has none.
	Revision string
	// Problem is empty if the app or job is healthy.
	Problem string
	// Cause is Azure's own error text for a revision that could not be provisioned. It may quote a secret.
	Cause string
	// Final is true if waiting will not fix the problem.
	Final bool
}

// HealthOf returns the health of a job, or of an app's latest revision. An older revision that still serves
// traffic does not make the app healthy.
func (c *Client) HealthOf(ctx context.Context, id string) (Health, error) {
	type resource struct {
		Properties struct{ ProvisioningState, LatestRevisionName, LatestReadyRevisionName string }
	}
	found, err := get[resource](ctx, c, id, appVersion)
	app := found.Properties
	name := app.LatestRevisionName
	switch {
	case errors.Is(err, arm.ErrNotFound):
		return Health{Problem: "it does not exist"}, nil
	case err != nil:
		return Health{}, err
	case app.ProvisioningState != "Succeeded":
		return Health{Revision: name, Problem: "its provisioning state is " + app.ProvisioningState, Final: app.ProvisioningState == "Failed"}, nil
	case jobID.MatchString(id):
		return Health{Revision: name}, nil
	case name == "":
		return Health{Problem: "it has no revision"}, nil
	}
	latest, err := get[revision](ctx, c, id+"/revisions/"+name, appVersion)
	if err != nil && !errors.Is(err, arm.ErrNotFound) {
		return Health{}, err
	}
	h := latest.health(app.LatestReadyRevisionName == name)
	h.Revision = name
	if h.Problem != "" {
		h.Problem = "revision " + name + " " + h.Problem
	}
	return h, nil
}

type revision struct {
	Properties struct{ ProvisioningState, ProvisioningError, HealthState, RunningState string }
}

func (r revision) health(ready bool) Health {
	p := r.Properties
	switch {
	case p.ProvisioningState == "Failed":
		return Health{Problem: "could not be provisioned", Cause: cmp.Or(p.ProvisioningError, "Azure gives no cause"), Final: true}
	case p.RunningState == "Failed" || p.RunningState == "ActivationFailed":
		return Health{Problem: "has the running state " + p.RunningState + "; see the app's system log", Final: true}
	case p.ProvisioningState != "Provisioned":
		return Health{Problem: "has the provisioning state " + cmp.Or(p.ProvisioningState, "Unknown")}
	// The service has more states than its specification lists, so an unknown state is not final.
	case !slices.Contains([]string{"Running", "RunningAtMaxScale", "ScaledToZero"}, p.RunningState):
		return Health{Problem: "has the running state " + cmp.Or(p.RunningState, "Unknown")}
	case p.HealthState == "Unhealthy": // not final: a revision is also Unhealthy while it starts
		return Health{Problem: "is failing its probes"}
	case !ready:
		return Health{Problem: "is not ready"}
	}
	return Health{}
}
