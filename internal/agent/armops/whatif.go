package armops

import (
	"context"
	"errors"
	"net/http"
)

// Change is what a deployment would do to one resource. Before and After are JSON of any shape.
type Change struct {
	ResourceID string
	// ChangeType is Create, Modify, NoChange, Deploy (may change), Ignore, Unsupported or Delete.
	ChangeType    string
	Before, After any
	Delta         []Delta
}

// Delta is the change of one property. A child's path is relative to its parent's.
type Delta struct {
	Path string
	// PropertyChangeType is Create, Delete, Modify, Array or NoEffect.
	PropertyChangeType string
	Before, After      any
	Children           []Delta
}

// WhatIf asks what a deployment would change. It writes nothing.
func (c *Client) WhatIf(ctx context.Context, d Deployment) ([]Change, error) {
	type answer struct {
		Status     string
		Error      *Failure
		Properties struct{ Changes []Change }
	}
	body := deploymentBody{Location: d.Location, Properties: d.Properties}
	result, err := runOperation[answer](ctx, c, http.MethodPost, d.id()+"/whatIf", deploymentVersion, body)
	switch { // ARM answers 200 even when the what-if has failed
	case err != nil:
		return nil, err
	case result.Error != nil:
		return nil, result.Error
	case result.Status != "Succeeded":
		return nil, errors.New("what-if ended as " + result.Status)
	}
	return result.Properties.Changes, nil
}
