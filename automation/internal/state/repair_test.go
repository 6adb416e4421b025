package state

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
)

func TestRepairCleansUpAfterACrash(t *testing.T) {
	const (
		checkpoint = "stacks/test/dev.sync.json"
		backup     = checkpoint + ".bak"
		lock       = "locks/organization/test/dev.sync/1.json"
		valid      = `{"version": 3}`
		truncated  = `{"vers`
	)
	type files = map[string]string
	// If after is nil, nothing may change.
	for name, tc := range map[string]struct{ before, after files }{
		"an intact stack keeps its lock": {before: files{checkpoint: valid, backup: "{}", lock: valid}},
		"another stack is left alone":    {before: files{"stacks/test/prod.sync.json": truncated, "stacks/test/prod.sync.json.bak": valid}},
		"a truncated lock or metadata file is removed": {
			before: files{checkpoint: valid, checkpoint + ".attrs": "", lock: truncated},
			after:  files{checkpoint: valid},
		},
		"the lock of a stack that was never created is removed": {before: files{lock: valid}, after: files{}},
		"a truncated checkpoint is replaced by its backup": {
			before: files{checkpoint: truncated, backup: valid},
			after:  files{checkpoint: valid, checkpoint + ".torn": truncated},
		},
		"a truncated checkpoint without a backup is kept": {before: files{checkpoint: truncated}},
		"a truncated backup is not restored":              {before: files{checkpoint: truncated, backup: ""}},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBackend(t, newFakePulumi(t), fleet.Fleet{}, nil)
			root := filepath.Join(b.localDir, ".pulumi")
			writeFiles(t, root, tc.before)
			require.NoError(t, b.Repair("dev.sync"))

			want := tc.after
			if want == nil {
				want = tc.before
			}
			assert.Equal(t, want, readFiles(t, root))
		})
	}
}
