package yamlfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAMapsOwnKeysOverrideMergedKeys(t *testing.T) {
	root, err := Parse([]byte("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {<<: [*a, *b], x: 3}\n"))
	require.NoError(t, err)
	got := map[string]string{}
	for key, value := range Pairs(Get(root, "c")) {
		got[key.Value] = value.Value
	}
	assert.Equal(t, map[string]string{"x": "3", "y": "1", "z": "2"}, got)
}

// repeated returns a document with an anchored string of the given size, and the given number of aliases of it.
func repeated(size, times int) string {
	return "a: &a " + strings.Repeat("x", size) + "\nb: [" + strings.Repeat("*a,", times) + "]\n"
}

func TestAThousandClustersMayShareLargeValues(t *testing.T) {
	root, err := Parse([]byte(repeated(50_000, 1000)))
	require.NoError(t, err)
	assert.Len(t, Get(root, "b").Content, 1000)
}

func TestCheckAliasesAddsUpAllDocuments(t *testing.T) {
	document := repeated(1<<20, 40) + "---\n"
	assert.NoError(t, CheckAliases([]byte(document+"a: 1\na: 2\n---\n\t{")), "other errors are left for the caller's parser to report")
	assert.ErrorContains(t, CheckAliases([]byte(document+document)), "expands to more than 64 MiB")
	assert.ErrorContains(t, CheckAliases([]byte("a: &a [*a]")), "expands to more than 64 MiB")
}

func TestParseRejectsInvalidDocuments(t *testing.T) {
	bomb := "l0: &l0 [a, a, a, a, a, a, a, a, a, a]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("l%d: &l%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*l%d,", i-1), 10))
	}
	for text, cause := range map[string]string{
		bomb:                    "use fewer aliases",
		repeated(1<<20, 10_000): "expands to more than 64 MiB",
		"a: &a {x: " + strings.Repeat("x", 1<<20) + "}\nb: [" + strings.Repeat("{<<: *a},", 100) + "]": "expands to more than 64 MiB",
		strings.Repeat("[", 99) + strings.Repeat("]", 99):                                              "nested more than 64",
		"a: &a [*a]":      "no anchor contains an alias of itself",
		"a: 1\na: 2":      "already given on line 1",
		"a: 1\n---\nb: 2": "second document",
		"a:\n\tb: 1":      "indent with plain spaces",
	} {
		_, err := Parse([]byte(text))
		assert.ErrorContains(t, err, cause)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("a: &a {x: [1, ~]}\nb: {<<: *a}\n")
	f.Fuzz(func(t *testing.T, text string) {
		if root, err := Parse([]byte(text)); err == nil {
			for key := range Pairs(root) {
				assert.NotNil(t, Get(root, key.Value))
			}
		}
	})
}
