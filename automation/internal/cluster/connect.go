package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// ErrUnreachable is matched when a cluster does not respond, or refuses our credentials.
var ErrUnreachable = errors.New("cannot reach the cluster")

// MaxConcurrentReads limits how many clusters the driver reads at the same time.
const MaxConcurrentReads = 32

// Kinds holds the implementation of each kind, by the key that chooses it in a description.
type Kinds map[string]Kind

// Of returns the kind of a described cluster.
func (k Kinds) Of(r *stacks.Resolved) Kind { return k[r.Frozen.Traits().Key] }

// Connection is a cluster that has responded.
type Connection struct {
	Cluster
	// Identity is the result of Identify or, if that was empty, the identity in the run record.
	Identity string
}

// Connect opens a cluster, and checks that it responds and is the cluster that the record has under its name. The
// driver calls it before Pulumi, because an update with nothing to change succeeds against a cluster that is down.
//
// If the cluster is another one, the result still holds its Identity.
func (k Kinds) Connect(ctx context.Context, r *stacks.Resolved, known rulebook.Cluster) (Connection, error) {
	opened, err := k.Of(r).Open(ctx, r)
	if err != nil {
		return Connection{}, err
	}
	identity, err := opened.Identify(ctx)
	if err != nil {
		return Connection{}, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	connection := Connection{Cluster: opened, Identity: cmp.Or(identity, known.Identity)}

	// As another kind, its objects would get new names in Pulumi, which would then delete the old ones.
	if known.Kind != "" && known.Kind != r.Frozen.Traits().Key {
		return connection, fmt.Errorf("the cluster was rolled out to as %s; to change its kind, first forget it with `fluxfleet destroy %s --gone --yes`", known.Kind, r.Name)
	}
	if known.Identity != "" && known.Identity != connection.Identity {
		return connection, fmt.Errorf("this is not the cluster that was rolled out to under the name %s; correct its connection settings or, "+
			"if it was rebuilt, forget the old one with `fluxfleet destroy %[1]s --gone --yes`", r.Name)
	}
	return connection, nil
}

// DuplicateError returns the error for a cluster that the record already has under another name. With two sets
// of stacks on one cluster, removing either set would delete the objects of both.
func DuplicateError(f *fleet.Fleet, otherName string) error {
	if _, isListed := f.Clusters[otherName]; isListed {
		return fmt.Errorf("this is the same cluster as %s; correct the connection settings of one of them", otherName)
	}
	return fmt.Errorf("this cluster was rolled out to as %s; to rename it, forget that name with `fluxfleet destroy %[1]s --gone --yes`", otherName)
}
