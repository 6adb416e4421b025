package arm

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"
)

const (
	deploymentVersion = "2024-03-01"
	attemptTag        = "fluxfleet-attempt"
	mostSends         = 6
)

// Deployment is a template on its way to a resource group or a subscription.
type Deployment struct {
	// Scope is the ID of the group or the subscription. Only the second takes a location.
	Scope, Location string
	Name            string
	// Attempt is unique to one wish to deploy. It is kept on the deployment as a tag, so that whoever
	// lost sight of a request can tell whether it arrived.
	Attempt string
	// Properties marshals as the body's properties.
	Properties any
	// Deadline is when a deployment that still runs is cancelled.
	Deadline time.Time
	// MaySend, if set, is asked before each send, since minutes can lie between two. Its error ends Deploy.
	MaySend func(context.Context) error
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
	// Resources are the IDs of what it wrote, if it succeeded.
	Resources []string
	Ended     time.Time
	// Failure is nil if it succeeded.
	Failure error
}

// Deploy sends an attempt unless ARM has it already, and waits for its end. With an error, the outcome
// is not known: call again with the same attempt.
func (c *Client) Deploy(ctx context.Context, d Deployment) (*Outcome, error) {
	var lastErr error
	for sends := 0; ; sends++ {
		// This also waits for another's deployment of the same name.
		if outcome, err := c.Follow(ctx, d); outcome != nil || err != nil {
			return outcome, err
		}
		if sends == mostSends {
			return nil, errors.Join(errors.New("ARM does not take the deployment"), lastErr)
		}
		if d.MaySend != nil {
			if err := d.MaySend(ctx); err != nil {
				return nil, err
			}
		}
		response, err := c.send(once(ctx), http.MethodPut, c.address(d.id(), deploymentVersion),
			deploymentBody{d.Location, map[string]string{attemptTag: d.Attempt}, d.Properties})
		if lastErr = explainDeeply(err); err == nil {
			_ = response.Body.Close()
			return c.follow(ctx, d, true)
		}
		if refusal, answered := errors.AsType[*Error](lastErr); answered && refusal.Code != "DeploymentActive" && !isPassing(refusal.Status) {
			return &Outcome{Failure: refusal}, nil
		}
		if err := sleep(ctx, cmp.Or(retryAfter(err), time.Second<<sends)); err != nil {
			return nil, err
		}
	}
}

// Follow waits for the end of an attempt that may have been sent. It returns nil if ARM does not have it.
func (c *Client) Follow(ctx context.Context, d Deployment) (*Outcome, error) {
	return c.follow(ctx, d, false)
}

// follow waits for an accepted attempt to appear, too: reads can lag behind writes.
func (c *Client) follow(ctx context.Context, d Deployment, accepted bool) (*Outcome, error) {
	for wait, cancelled := 250*time.Millisecond, false; ; wait = min(2*wait, 10*time.Second) {
		status, err := read[deploymentStatus](ctx, c, d.id(), deploymentVersion)
		missing, ours := errors.Is(err, ErrNotFound), status.Tags[attemptTag] == d.Attempt
		switch overdue := time.Now().After(d.Deadline); {
		case err != nil && !missing:
			return nil, err
		case ours && status.ended():
			return status.outcome(), nil
		case (missing || status.ended()) && !accepted:
			return nil, nil
		case overdue && (cancelled || !ours):
			return &Outcome{Failure: errors.New("the deployment did not end in time; see its operations in the portal, or raise --deploy-timeout")}, nil
		case overdue:
			// A refusal means that it has ended meanwhile, which the next read shows.
			if response, err := c.send(patiently(ctx), http.MethodPost, c.address(d.id()+"/cancel", deploymentVersion), nil); err == nil {
				_ = response.Body.Close()
			}
			cancelled = true
		}
		if err := sleep(ctx, wait); err != nil {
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
		outcome.Failure = errors.New("the deployment was cancelled, by someone or for outlasting --deploy-timeout")
	case s.Properties.Error != nil:
		outcome.Failure = s.Properties.Error
	case s.Properties.ProvisioningState == "Failed":
		outcome.Failure = errors.New("the deployment failed, and ARM gives no cause; see its operations in the portal")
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
