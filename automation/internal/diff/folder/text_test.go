package folder

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// yamlWriter writes random YAML, most of which is easy to misread.
type yamlWriter struct{ *rand.Rand }

func (w yamlWriter) pick(choices ...string) string { return choices[w.IntN(len(choices))] }

func (w yamlWriter) word() string {
	if w.IntN(3) > 0 {
		return w.pick("a", "b", "name", "two words", "1", "true", "${a}", "a:1.0", "x", "y", "n")
	}
	return w.pick("", "0", "-0", "-1", "+1", "010", "08", "0o7", "0x1F", "0b1", "1_000", "1.0", "1e3", ".5", ".inf", ".nan", "9007199254740993", "9223372036854775808",
		"1:30", "True", "false", "yes", "Off", "null", "~", "2020-01-02", "2020-01-02T03:04:05Z", "<<", "=", "-", "?", "a: b", "a #b", " a", "a ", "a  b", "'", `"`,
		`\`, `\\/`, "<&>", "[a]", "{a}", "*a", "!a", "%a", "@a", "---", "...", "$$", "é", "\u0085", "\x7f", "\t", "a\nb", " a\n", "\n",
		strings.Repeat("long  line ", 20), strings.Repeat("<", 200))
}

func (w yamlWriter) scalar() string {
	switch word := w.word(); w.IntN(12) {
	case 0:
		return "'" + strings.ReplaceAll(word, "'", "''") + "'"
	case 1, 2, 3:
		return strconv.Quote(word)
	case 4:
		return w.pick("", "", "", "", "!!str ", "!!int ", "!!binary ", "!own ", "&a ") + word
	default:
		return word
	}
}

func (w yamlWriter) comment(format string) string {
	if w.IntN(15) > 0 {
		return ""
	}
	return fmt.Sprintf(format, "# comment")
}

// value returns what follows a key or a dash, with the end of its line.
func (w yamlWriter) value(indent string) string {
	end := w.comment(" %s") + "\n" + w.comment(indent+"%s\n"+w.pick("", "\n"))
	switch w.IntN(9) {
	case 0:
		return end + indent + w.scalar() + ":" + w.value(indent+"  ") + indent + w.scalar() + ":" + w.value(indent+"  ")
	case 1:
		return end + indent + "-" + w.value(indent+"  ")
	case 2:
		return fmt.Sprintf(" {%s: [%s, %s], %s: %s}%s", w.scalar(), w.scalar(), w.pick("{}", "[]"), w.scalar(), w.scalar(), end)
	case 3:
		return w.pick(" {}", " []", " |\n"+indent+w.word(), " >-\n"+indent+w.word()) + end
	default:
		return " " + w.scalar() + end
	}
}

func TestAnObjectIsEncodedAsKustomizeEncodesIt(t *testing.T) {
	w := yamlWriter{rand.New(rand.NewPCG(3, 4))}
	factory := provider.NewDefaultDepProvider().GetResourceFactory()
	plain := 0
	for range 6000 {
		text := w.pick("", "# Source: chart\n", "# a\n\n# b\n") + "apiVersion: v1\nkind: Thing\nmetadata: {name: a}\nspec:" + w.value("  ")
		r, err := factory.FromBytes([]byte(text))
		if err != nil {
			continue
		}
		// Transformers add nodes without tags, and keep the style of those that they replace.
		set := yaml.SetField(w.pick("spec", w.word()), yaml.NewScalarRNode(w.word()))
		if w.IntN(2) == 0 {
			set = yaml.SetField(w.pick("spec", w.word()), yaml.NewStringRNode(w.word()))
		}
		if w.IntN(3) == 0 && r.PipeE(set) != nil {
			continue
		}
		if _, isPlain := plainData(r.YNode(), true); !isPlain {
			continue
		}
		plain++
		got, err := encode(r)
		require.NoError(t, err, text)
		want, err := r.AsYAML()
		require.NoError(t, err, text)
		requireSameManifest(t, string(want), string(got), text)
	}
	assert.Greater(t, plain, 1500)
}
