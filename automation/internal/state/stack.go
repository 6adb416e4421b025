package state

import (
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
)

// ExtraPart is the stack that holds a cluster's resources from rollout.Extra.
const ExtraPart fleetstack.Part = "extra"

// Parts returns every stack that a cluster can have, in the order in which they are removed.
func Parts() []fleetstack.Part { return []fleetstack.Part{fleetstack.Sync, fleetstack.Flux, ExtraPart} }

// StackName returns the name of one of a cluster's stacks.
func StackName(cluster string, part fleetstack.Part) string { return cluster + "." + string(part) }

// Repair removes or restores the files that a crash can leave half-written, if the backend is a folder. Only
// the holder of the fleet lock may call it.
func (b *Backend) Repair(stack string) error {
	if b.stateDir == "" {
		return nil
	}
	root := filepath.Join(b.stateDir, ".pulumi")
	checkpoint := filepath.Join(root, "stacks", b.fleet.Name, stack+".json")

	// A half-written lock or metadata file makes every Pulumi command fail.
	suspects := []string{checkpoint + ".attrs"}
	lockDir := filepath.Join(root, "locks", "organization", b.fleet.Name, stack)
	locks, _ := os.ReadDir(lockDir)
	for _, lock := range locks {
		suspects = append(suspects, filepath.Join(lockDir, lock.Name()))
	}
	for _, suspect := range suspects {
		// Only `stack init` locks a stack that does not exist, and no command can cancel that lock.
		isOrphaned := exists(suspect) && !exists(checkpoint)
		if isOrphaned || isTruncated(suspect) {
			if err := os.Remove(suspect); err != nil {
				return err
			}
		}
	}

	// The backup is only one step behind, and the update that follows repeats that step.
	backup := checkpoint + ".bak"
	if !isTruncated(checkpoint) || !exists(backup) || isTruncated(backup) {
		return nil
	}
	if err := os.Rename(checkpoint, checkpoint+".torn"); err != nil {
		return err
	}
	return os.Rename(backup, checkpoint)
}

// isTruncated reports whether a file exists and is not valid JSON.
func isTruncated(path string) bool {
	content, err := os.ReadFile(path)
	return err == nil && !json.Valid(content)
}
