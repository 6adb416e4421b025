package promise

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/fluxfleet/fluxfleet/"

// goList runs `go list` and returns its standard output.
func goList(t *testing.T, args ...string) string {
	t.Helper()
	trackSources(t)
	var stderr strings.Builder
	command := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	command.Stderr = &stderr
	output, err := command.Output()
	require.NoError(t, err, stderr.String())
	return string(output)
}

// trackSources makes `go test` discard a cached result when the product's source changes. The test cache
// records the directories that a test reads, but not what a child process such as `go list` reads.
func trackSources(t *testing.T) {
	for _, dir := range []string{"automation", "cmd", "components", "internal", "stacks"} {
		err := filepath.WalkDir(filepath.Join("..", "..", dir), func(_ string, _ fs.DirEntry, err error) error { return err })
		require.NoError(t, err)
	}
}

// exportFiles maps import paths to the files with their compiled export data.
type exportFiles map[string]string

// compile compiles packages, or finds them in the build cache. It links nothing.
func compile(t *testing.T, patterns ...string) exportFiles {
	t.Helper()
	files := exportFiles{}
	listed := goList(t, append([]string{"-export", "-f", "{{.ImportPath}} {{.Export}}"}, patterns...)...)
	for line := range strings.Lines(listed) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		if file != "" {
			files[path] = file
		}
	}
	return files
}

func (f exportFiles) importer(positions *token.FileSet) types.Importer {
	return importer.ForCompiler(positions, "gc", func(path string) (io.ReadCloser, error) { return os.Open(f[path]) })
}
