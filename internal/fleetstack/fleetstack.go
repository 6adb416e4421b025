// Package fleetstack holds what a rollout passes to the components when it runs them in one of a
// cluster's stacks.
package fleetstack

// Fleet tells a component that a rollout is running it. It is nil in a user's own Pulumi program.
type Fleet struct {
	// Part selects the resources that the component registers.
	Part Part
	// ValuesToken changes whenever a value or a secret does, and reveals neither. It is for components
	// that cannot derive such a token themselves, as on AKS.
	ValuesToken string
	// StateID identifies the fleet's state. It is for components that record the cluster's owner
	// in a value, as on AKS.
	StateID string
}

// Part is one of the two stacks that a fleet keeps for each cluster. An everyday change updates only the
// sync stack, which is small and cannot change controllers or cloud permissions.
type Part string

const (
	// Flux is the stack of the controllers and their cloud identity. It depends on the syncs only for the
	// permissions that their sources need.
	Flux Part = "flux"
	// Sync is the stack of the sources, Kustomizations and values. The rollout checks their health itself.
	Sync Part = "sync"
)

// Includes reports whether a part's resources are to be registered. A nil Fleet includes every part.
func (f *Fleet) Includes(part Part) bool { return f == nil || f.Part == part }
