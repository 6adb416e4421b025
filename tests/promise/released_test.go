package promise

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// testdata/released holds unchanged copies from the released commit, 2c66632: the Go programs of examples/,
// and tests/docs/snippets_test.go, which contains every Go snippet of that commit's docs. Never edit them to
// make this test pass.
func TestTheReleasedExamplesAndSnippetsCompile(t *testing.T) {
	positions := token.NewFileSet()
	programs := parsePackages(t, positions, filepath.Join("testdata", "released"))
	require.NotEmpty(t, programs)
	importer := compile(t, importsOf(t, programs)...).importer(positions)

	for _, dir := range slices.Sorted(maps.Keys(programs)) {
		config := types.Config{Importer: importer, Error: func(err error) { t.Error(err) }}
		_, _ = config.Check(dir, positions, programs[dir], nil) // config.Error has reported every error
	}
}

// parsePackages parses the Go files under root, and groups them by directory.
func parsePackages(t *testing.T, positions *token.FileSet, root string) map[string][]*ast.File {
	packages := map[string][]*ast.File{}
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" {
			return err
		}
		file, err := parser.ParseFile(positions, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		dir := filepath.Dir(path)
		packages[dir] = append(packages[dir], file)
		return nil
	})
	require.NoError(t, err)
	return packages
}

func importsOf(t *testing.T, packages map[string][]*ast.File) []string {
	paths := map[string]bool{}
	for _, files := range packages {
		for _, file := range files {
			for _, spec := range file.Imports {
				path, err := strconv.Unquote(spec.Path.Value)
				require.NoError(t, err)
				paths[path] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(paths))
}
