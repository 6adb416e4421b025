package armops

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/azure/arm"
)

const (
	deploymentVersion = "2024-03-01"
	attemptTag        = "fluxfleet-attempt"
	maxSends          = 6
)

// Deployment is a request to deploy a template to a resource group or a subscription.
type Deployment struct {
	// Scope is the ID of the resource group or the subscription. Location is set only for a subscription.
	Scope, Location string
	Name            string
	// Attempt is a unique ID that is stored on the deployment as a tag. A caller that got no response, or that
	// has restarted, uses it to find out whether ARM received the request.
	Attempt string
	// Properties is marshalled as the request body's "properties".
	Properties any
	// Deadline is when the deployment is cancelled if it is still running.
	Deadline time.Time
	// BeforeSend, if set, is called before each send, because retries can be minutes apart. If it returns an
	// error, Deploy returns that error.
	BeforeSend func(context.Context) error
}

func (d Deployment) id() string {
	return d.Scope + "/providers/Microsoft.Resources/deployments/" + d.Name
}

type deploymentBody struct {
	Location   string            `json:"location,omitempty"`
	Tags       map[string]string `json:"tags,omitempty"`
	Properties any               `json:"properties"`
}

type deploymentStatus struct {
	Tags       map[string]string
	Properties struct {
		ProvisioningState string
		Timestamp         time.Time
		OutputResources   []struct{ ID string }
		Error             *Failure
	}
}

func (s deploymentStatus) ended() bool {
	return slices.Contains([]string{"Succeeded", "Failed", "Canceled"}, s.Properties.ProvisioningState)
}

// Outcome is how a deployment ended.
type Outcome struct {
	// Resources are the IDs of the resources that it wrote, if it succeeded.
	Resources []string
	Ended     time.Time
	// Failure is nil if it succeeded.
	Failure error
}

// Deploy sends an attempt, unless ARM already has it, and waits for it to end. If it returns an error, the outcome
// is not known: call it again with the same attempt.
func (c *Client) Deploy(ctx context.Context, d Deployment) (*Outcome, error) {
	var lastErr error
	for sends := 0; ; sends++ {
		// This also waits for any other deployment of the same name.
		outcome, err := c.Await(ctx, d)
		if outcome != nil || err != nil {
			return outcome, err
		}
		if sends == maxSends {
			return nil, errors.Join(errors.New("ARM did not accept the deployment"), lastErr)
		}
		if d.BeforeSend != nil {
			if err := d.BeforeSend(ctx); err != nil {
				return nil, err
			}
		}
		body := deploymentBody{d.Location, map[string]string{attemptTag: d.Attempt}, d.Properties}
		response, err := c.Send(withoutRetries(ctx), http.MethodPut, d.id(), deploymentVersion, body)
		if err == nil {
			_ = response.Body.Close()
			return c.poll(ctx, d, true)
		}
		lastErr = explain(err)
		if isRejection(lastErr) {
			return &Outcome{Failure: lastErr}, nil
		}
		delay := retryAfter(err)
		if delay == 0 {
			delay = time.Second << sends
		}
		if err := sleep(ctx, delay); err != nil {
			return nil, err
		}
	}
}

// isRejection reports whether ARM refused a deployment for a reason that sending it again will not change.
func isRejection(err error) bool {
	response, ok := errors.AsType[*arm.Error](err)
	return ok && response.Code != "DeploymentActive" && !isTransient(response.Status)
}

// Await waits for the end of an attempt that may have been sent. It returns a nil outcome if ARM does not have it.
func (c *Client) Await(ctx context.Context, d Deployment) (*Outcome, error) {
	return c.poll(ctx, d, false)
}

// poll reads a deployment until it ends. If ARM has accepted the attempt, it also waits for the attempt to appear,
// because reads can lag behind writes.
func (c *Client) poll(ctx context.Context, d Deployment, accepted bool) (*Outcome, error) {
	cancelled := false
	for delay := 250 * time.Millisecond; ; delay = min(2*delay, 10*time.Second) {
		status, err := get[deploymentStatus](ctx, c, d.id(), deploymentVersion)
		missing := errors.Is(err, arm.ErrNotFound)
		ours := status.Tags[attemptTag] == d.Attempt
		overdue := time.Now().After(d.Deadline)
		switch {
		case err != nil && !missing:
			return nil, err
		case ours && status.ended():
			return status.outcome(), nil
		case (missing || status.ended()) && !accepted:
			return nil, nil
		case overdue && (cancelled || !ours):
			return &Outcome{Failure: errors.New("the deployment timed out; see its operations in the Azure portal, or raise --deploy-timeout")}, nil
		case overdue:
			// ARM refuses to cancel a deployment that has just ended. The next read then shows its outcome.
			response, err := c.Send(withRetries(ctx), http.MethodPost, d.id()+"/cancel", deploymentVersion, nil)
			if err == nil {
				_ = response.Body.Close()
			}
			cancelled = true
		}
		if err := sleep(ctx, delay); err != nil {
			return nil, err
		}
	}
}

func (s deploymentStatus) outcome() *Outcome {
	outcome := &Outcome{Ended: s.Properties.Timestamp}
	for _, resource := range s.Properties.OutputResources {
		outcome.Resources = append(outcome.Resources, resource.ID)
	}
	switch {
	case s.Properties.ProvisioningState == "Canceled":
		outcome.Failure = errors.New("the deployment was cancelled, either by a user or because it exceeded --deploy-timeout")
	case s.Properties.Error != nil:
		outcome.Failure = s.Properties.Error
	case s.Properties.ProvisioningState == "Failed":
		outcome.Failure = errors.New("the deployment failed, and ARM gives no cause; see its operations in the Azure portal")
	}
	return outcome
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
