package state

import (
	"encoding/json"
	"os"
	"path/filepath"
)

// Repair removes or restores the files that a crash can leave half-written, if the backend is a folder. The caller
// must have the sole right to write the stack: its cluster's turn in a run, or the fleet lock.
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
