package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const eksContext = "arn:aws:eks:eu-west-1:012345678901:cluster/prod"

// flagsFor returns valid flags for a kubeconfig with some contexts. Later flags override them.
func flagsFor(t *testing.T, contexts ...string) []string {
	dir := t.TempDir()
	kubeconfig := "clusters: [{name: c, cluster: {server: 'https://127.0.0.1:1'}}]\ncontexts:\n"
	for _, context := range contexts {
		kubeconfig += fmt.Sprintf("  - {name: %q, context: {cluster: c}}\n", context)
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "kubeconfig"), []byte(kubeconfig), 0o600))
	return []string{"-repository", "https://127.0.0.1:1/platform", "-dir", dir, "-kubeconfig", "kubeconfig", "-clusters", strings.Join(contexts, ",")}
}

func siteWith(t *testing.T, contexts ...string) *site {
	s, err := newSite(flagsFor(t, contexts...))
	require.NoError(t, err)
	return s
}

func TestAListOfClustersMayHaveSpacesGapsAndRepeats(t *testing.T) {
	s, err := newSite(append(flagsFor(t, "dev", "my prod"), "-clusters", " dev, my prod,,dev,"))
	require.NoError(t, err)
	assert.Equal(t, []string{"dev", "my prod"}, s.contexts)
}

func TestInvalidFlagsAreRejectedAtStartup(t *testing.T) {
	valid := flagsFor(t, "dev", "Dev", "dev/eu", "prod", "../up", ".")
	for want, flags := range map[string][]string{
		`-clusters is missing`:                              {"-clusters", " , "},
		`unexpected argument "prod"`:                        {"-clusters", "dev,", "prod"},
		`no context "dev prod"; separate names with commas`: {"-clusters", "dev prod"},
		`"dev" and "Dev" would share a folder`:              {"-clusters", "dev,Dev"},
		`"dev" and "dev/eu" would share a folder`:           {"-clusters", "dev/eu,dev"},
		`"../up" cannot be the name of a folder`:            {"-clusters", "../up"},
		`"." cannot be the name of a folder`:                {"-clusters", "."},
		`-repository is missing`:                            {"-repository", ""},
		`-repository: `:                                     {"-repository", "platform"},
		`other" is missing or invalid`:                      {"-kubeconfig", "other"},
	} {
		_, err := newSite(append(valid, flags...))
		assert.ErrorContains(t, err, want)
	}
}

func TestTheKubeconfigIsFoundWhereFluxfleetLooksForIt(t *testing.T) {
	flags := flagsFor(t, "dev")
	s, err := newSite(flags)
	require.NoError(t, err)
	path := filepath.Join(s.dir, "kubeconfig")
	t.Setenv("HOME", s.dir)
	t.Setenv("KUBECONFIG", path)
	for _, kubeconfig := range []string{path, "~/kubeconfig", ""} {
		_, err := newSite(append(flags, "-dir", t.TempDir(), "-kubeconfig", kubeconfig))
		assert.NoError(t, err, kubeconfig)
	}
}
