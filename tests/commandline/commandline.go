// Package commandline checks a command against its documentation and its released flags, for the tests under cmd.
package commandline

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/anmitsu/go-shlex"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "add new flags to testdata/flags.txt. No flag is ever removed")

// ParseAllShown checks that every command line in the help, the docs and the pipeline examples parses.
func ParseAllShown(t *testing.T, newRoot func() *cobra.Command) {
	shown := documentedCode(t)
	for _, c := range newRoot().Commands() {
		assert.Contains(t, c.Example, c.CommandPath())
		shown += c.Example + "\n"
	}
	use := regexp.MustCompile(`(?m)(?:^\s*(?:- )?(?:run: |script: )?|\| )` + newRoot().Name() + ` ([a-z]+\b[^|>#&\n]*)`)
	uses := use.FindAllStringSubmatch(strings.ReplaceAll(shown, "\\\n", ""), -1)
	require.NotEmpty(t, uses)
	for _, match := range uses {
		args, err := shlex.Split(match[1], true)
		require.NoError(t, err, match[0])
		root := newRoot()
		root.InitDefaultCompletionCmd()
		c, rest, err := root.Find(args)
		if !assert.NoError(t, err, match[0]) {
			continue
		}
		if !assert.NoError(t, c.ParseFlags(rest), match[0]) {
			continue
		}
		assert.NoError(t, c.ValidateArgs(c.Flags().Args()), match[0])
	}
}

// documentedCode returns the code blocks of the docs, and the whole of each pipeline example.
func documentedCode(t *testing.T) string {
	var code strings.Builder
	for _, pattern := range []string{"README.md", "docs/*.md", "examples/pipelines/*.yml"} {
		files, err := filepath.Glob("../../" + pattern)
		require.NoError(t, err)
		require.NotEmpty(t, files)
		for _, file := range files {
			content, err := os.ReadFile(file)
			require.NoError(t, err)
			for i, part := range strings.Split(string(content), "```") {
				if i%2 == 1 || filepath.Ext(file) == ".yml" {
					code.WriteString(part)
				}
			}
		}
	}
	return code.String()
}

// KeepReleasedFlags fails if a command or a flag in testdata/flags.txt no longer exists, or if
// the file lacks a new one.
func KeepReleasedFlags(t *testing.T, root *cobra.Command) {
	const file = "testdata/flags.txt"
	var current []string
	for _, c := range append(root.Commands(), root) {
		current = append(current, c.Name())
		c.LocalFlags().VisitAll(func(f *pflag.Flag) {
			current = append(current, c.Name()+" --"+f.Name)
			if f.Shorthand != "" {
				current = append(current, c.Name()+" -"+f.Shorthand)
			}
		})
	}
	content, err := os.ReadFile(file)
	require.NoError(t, err)
	released := strings.FieldsFunc(string(content), func(r rune) bool { return r == '\n' || r == '\r' })
	require.Subset(t, current, released, "a released command or flag has been removed")
	slices.Sort(current)
	if *update {
		require.NoError(t, os.WriteFile(file, []byte(strings.Join(current, "\n")+"\n"), 0o644))
	} else {
		assert.Subset(t, released, current, "run go test ./cmd/... -update")
	}
}
