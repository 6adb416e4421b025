package aks

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/azure"
	"github.com/fluxfleet/fluxfleet/internal/azure/arm"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// Cluster is one cluster, and what its description would write.
type Cluster struct {
	client   *arm.Client
	id       azure.ID
	resolved *stacks.Resolved
	// wanted are by configuration name.
	wanted map[string]wanted
	// before is what ARM had before the latest write, if there was one.
	before map[string]arm.Configuration
}

type wanted struct {
	arm.Spec
	sync, token string
}

// open reads what the description would write from its own program, so that no rule is kept
// twice. It uses no network.
func open(ctx context.Context, client *arm.Client, r *stacks.Resolved) (*Cluster, error) {
	id, err := azure.ParseCluster(r.CloudID())
	if err != nil {
		return nil, err
	}
	resources, err := r.Render(ctx, fleetstack.Sync)
	if err != nil {
		return nil, err
	}
	c := &Cluster{client: client, id: id, resolved: r, wanted: map[string]wanted{}}
	for name, sync := range r.Syncs() {
		for _, resource := range resources {
			if configuration, spec := specIn(resource); configuration == sync.ObjectName {
				c.wanted[configuration] = wanted{spec, name, resource.Type}
			}
		}
	}
	return c, nil
}

func specIn(resource stacks.Resource) (name string, spec arm.Spec) {
	var inputs struct {
		arm.Spec
		Properties                          *arm.Spec // of the generic resource
		FluxConfigurationName, ResourceName string
	}
	decode(resource.Inputs, &inputs)
	return inputs.FluxConfigurationName + inputs.ResourceName, *cmp.Or(inputs.Properties, &inputs.Spec)
}

// decode passes over a placeholder that stands where a map would.
func decode(inputs map[string]any, into any) {
	data, _ := json.Marshal(inputs) // they came from JSON's types
	_ = json.Unmarshal(data, into)
}

// Identify makes sure that ARM knows the cluster, and returns its ID.
func (c *Cluster) Identify(ctx context.Context) (string, error) {
	_, err := c.client.Cluster(ctx, c.id)
	return c.id.String(), err
}

func (c *Cluster) configurationID(name string) string { return c.id.Configurations() + "/" + name }

// stackState is what one of the cluster's stacks holds: type tokens by resource ID, in lower case.
type stackState map[string]string

func (s stackState) tokenOf(id string) string { return s[strings.ToLower(id)] }

// written returns what earlier descriptions, the latest first, say of each configuration.
func written(earlier []*stacks.Resolved) map[string]gitops.Sync {
	syncs := map[string]gitops.Sync{}
	for i := range earlier {
		for _, sync := range earlier[len(earlier)-1-i].Syncs() {
			syncs[sync.ObjectName] = sync
		}
	}
	return syncs
}
