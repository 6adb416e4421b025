package markers

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

// awkward holds strings that are easily misread in YAML.
var awkward = []string{
	"", "x", "two words", "yes", "No", "null", "~", "007", "1.30", "1e3", "1:20", "2026-01-02", "# not a comment", "a: b", "- a", "[a]", "{a}", "it's", `"q"`,
	`back\slash`, "*a", "&a", "!a", "|", "---", " padded ", "größe 日本", "a\nb", "a\nb\n", "a\n\n", " a\nb", "a \nb", "a\n# b\n", "a\tb", "a\r\nb", "a\u2028b", "😀",
}

// manifestGenerator makes objects in random layouts. Each image is acme/app:N, with an N of its own.
type manifestGenerator struct {
	*rand.Rand
	images  int
	markers map[string]string
	chosen  []string
	anchors []*yaml.Node
}

func (g *manifestGenerator) text(value string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
	n.Style = []yaml.Style{0, 0, yaml.SingleQuotedStyle, yaml.DoubleQuotedStyle, yaml.LiteralStyle}[g.IntN(5)]
	if nonStringInYAML11.MatchString(value) || strings.HasPrefix(value, " ") || strings.Contains(value, "\u2028") {
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}

func (g *manifestGenerator) value(at path, inFlow bool) *yaml.Node {
	switch kind := g.IntN(10); {
	case kind == 0 && len(g.anchors) > 0:
		anchor := g.anchors[g.IntN(len(g.anchors))]
		return &yaml.Node{Kind: yaml.AliasNode, Value: anchor.Anchor, Alias: anchor}
	case kind < 3:
		g.images++
		image := g.text(fmt.Sprintf("acme/app:%03d", g.images))
		if g.IntN(3) > 0 {
			g.markers[at.String()], g.chosen = "ns:app", append(g.chosen, image.Value)
		}
		if !inFlow && g.IntN(3) == 0 {
			image.LineComment = fmt.Sprintf("# note %03d", g.images)
		}
		return image
	case kind == 3:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: []string{"1", "1.5", "true", "null"}[g.IntN(4)]}
	case kind < 6 || len(at) > 3:
		n := g.text(awkward[g.IntN(len(awkward))])
		if g.IntN(5) == 0 {
			n.Anchor, g.anchors = fmt.Sprint("a", len(g.anchors)), append(g.anchors, n)
		}
		return n
	}
	n := &yaml.Node{Kind: []yaml.Kind{yaml.MappingNode, yaml.SequenceNode}[g.IntN(2)]}
	if inFlow = inFlow || g.IntN(4) == 0; inFlow {
		n.Style = yaml.FlowStyle
	}
	for i, k := range g.Perm(len(awkward) - 10)[:g.IntN(5)] {
		key := fmt.Sprint(i)
		if n.Kind == yaml.MappingNode {
			key = awkward[k]
			n.Content = append(n.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key, Style: yaml.DoubleQuotedStyle})
		}
		n.Content = append(n.Content, g.value(at.to(key), inFlow))
	}
	return n
}

func (g *manifestGenerator) manifest(t *testing.T) string {
	root := &yaml.Node{Kind: yaml.MappingNode}
	for _, key := range []string{"a", "b", "c"} {
		root.Content = append(root.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, g.value(path{{key: key}}, false))
	}
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	if encoder.SetIndent(2 + 2*g.IntN(2)); g.IntN(2) == 0 {
		encoder.CompactSeqIndent()
	}
	require.NoError(t, encoder.Encode(root))
	markers, err := json.Marshal(g.markers)
	require.NoError(t, err)
	manifest := pod(strings.ReplaceAll(string(markers), "'", "''"), text.String()+"z:   last\n")
	switch g.IntN(4) {
	case 0:
		return asJSON(t, manifest)[0]
	case 1:
		return strings.ReplaceAll(manifest, "\n", "\r\n")
	}
	return manifest
}

func TestApplyChangesNoOtherData(t *testing.T) {
	for seed := range uint64(1000) {
		g := manifestGenerator{Rand: rand.New(rand.NewPCG(seed, 0)), markers: map[string]string{}}
		in := g.manifest(t)
		result, err := Apply(stream(t, in), nil)
		require.NoError(t, err, "seed %d:\n%s", seed, in)
		out := result.Files[0].Text
		require.Equal(t, asJSON(t, in), asJSON(t, out), "seed %d:\n%s", seed, out)
		require.Equal(t, out, filter(t, out), "seed %d", seed)
		require.Equal(t, strings.Count(in, "# note"), strings.Count(out, "# note"), "seed %d:\n%s", seed, out)

		want := asJSON(t, in)[0]
		for _, image := range g.chosen {
			want = strings.Replace(want, image, "acme/app:2.0.0", 1)
		}
		committed := afterFlux(t, out)
		require.Equal(t, want, asJSON(t, committed)[0], "seed %d:\n%s", seed, out)
		require.Equal(t, want, asJSON(t, filter(t, in, stream(t, committed)...))[0], "seed %d:\n%s", seed, committed)
	}
}

func FuzzNoTextCrashesACommandAndApplyIsIdempotent(f *testing.F) {
	for _, c := range layouts {
		f.Add(pod(`{"`+c.path+`": "ns:app"}`, c.in))
	}
	f.Add("metadata:\n  annotations: &a\n    fluxcd.io/markers: {i: 'ns:app'}\ni: 1\nj: *a\n")
	f.Add(`{"cut short"`)
	f.Add(v1Object("HelmRelease", automated+"fluxcd.io/tag.chart-image: semver:1", "{values: {image: app, tag: 1.0}}"))
	f.Fuzz(func(t *testing.T, text string) {
		in := stream(t, text)
		_, _ = Check(in, appPolicy)
		_, _ = Compare(in, in)
		_, _ = Migrate(in, MigrateOptions{Namespace: "ns"})
		if result, err := Apply(in, nil); err == nil {
			require.Equal(t, result.Files[0].Text, filter(t, result.Files[0].Text))
		}
	})
}
