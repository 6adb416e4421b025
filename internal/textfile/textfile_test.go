package textfile_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/internal/textfile"
)

func TestAFileOverTheLimitIsRefusedWithTheLimit(t *testing.T) {
	for limit, want := range map[int64]string{64 << 10: "64 KiB", 1 << 20: "1 MiB"} {
		path := filepath.Join(t.TempDir(), "large")
		require.NoError(t, os.WriteFile(path, make([]byte, limit+1), 0o600))
		_, err := textfile.Read(path, limit)
		assert.ErrorContains(t, err, "is larger than the limit of "+want)
	}
}
