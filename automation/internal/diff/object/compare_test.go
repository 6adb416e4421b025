package object

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/change"
)

func parse(t *testing.T, spec string) *Manifest {
	o, err := Parse("{apiVersion: v1, kind: Thing, spec: " + spec + "}")
	require.NoError(t, err)
	return o
}

func TestADiffShowsEachChangeOnce(t *testing.T) {
	long := strings.Repeat("x", 500)
	for name, c := range map[string]struct {
		before, after string
		want          []string
	}{
		"an item is added first":        {"{containers: [{name: web}]}", "{containers: [{name: side}, {name: web}]}", []string{`spec.containers[side].name: (none) -> "side"`}},
		"items swap":                    {"{env: [{name: a}, {name: b}]}", "{env: [{name: b}, {name: a}]}", []string{"spec.env: its items change their order"}},
		"two items share a name":        {"{m: [{name: a, at: p}, {name: a, at: q}]}", "{m: [{name: a, at: p}, {name: a, at: r}]}", []string{`spec.m[a]#2.at: "q" -> "r"`}},
		"an empty rule is added":        {"{ingress: []}", "{ingress: [{}]}", []string{"spec.ingress[0]: (none) -> {}"}},
		"an empty map is added":         {"{a: 1}", "{a: 1, emptyDir: {}}", []string{"spec.emptyDir: (none) -> {}"}},
		"only the type changes":         {"{a: 1}", "{a: '1'}", []string{`spec.a: 1 -> "1"`}},
		"a key has a dot":               {"{a.b: 1, a: {b: 1}}", "{a.b: 1, a: {b: 2}}", []string{"spec.a.b: 1 -> 2"}},
		"a Helm value gets its nesting": {"{values: {a.b: 1}}", "{values: {a: {b: 1}}}", []string{`spec.values."a.b": 1 -> (none)`, "spec.values.a.b: (none) -> 1"}},
		"a Helm default is removed":     {"{values: {a: 1}}", "{values: {a: 1, b: null}}", []string{"spec.values.b: (none) -> null"}},
		"a long value":                  {"{a: " + long + "1}", "{a: " + long + "2}", []string{`spec.a: "` + long + `1" -> "` + long + `2"`}},
		"a text of several lines": {
			`{a: "one\ntwo\nthree\n"}`, `{a: "one\n2\nthree\n"}`, []string{"spec.a:", "    @@ -1,3 +1,3 @@", "     one", "    -two", "    +2", "     three"},
		},
	} {
		changed, differs := Compare("Thing a", Masks{}, parse(t, c.before).Object, parse(t, c.after).Object)
		require.True(t, differs, name)
		assert.Equal(t, "~ Thing a\n    "+strings.Join(c.want, "\n    "), strings.Join(change.Lines([]change.Object{changed}), "\n"), name)
	}
}

func TestNoFieldIsLeftOut(t *testing.T) {
	var fields []string
	for i := range 100 {
		fields = append(fields, fmt.Sprintf("k%d: %[1]d", i))
	}
	changed, _ := Compare("Thing a", Masks{}, parse(t, "{}").Object, parse(t, "{"+strings.Join(fields, ", ")+"}").Object)
	assert.Len(t, changed.Fields, 100)
}

func TestAHiddenTextGetsNoLineDiff(t *testing.T) {
	before, after := parse(t, `{a: "old\nhush\n"}`), parse(t, `{a: "new\nhush\n"}`)
	changed, _ := Compare("Thing a", Masks{Hidden: Paths{"spec.a": true}}, before.Object, after.Object)
	assert.Equal(t, []change.Field{{Path: "spec.a", Before: "[secret]", After: "[secret]"}}, changed.Fields)
}

func TestImagesThatMove(t *testing.T) {
	before := parse(t, "{containers: [{name: a, image: 'host:5000/a:1'}, {name: b, image: old}, {name: c, image: 'same:1'}]}")
	after := parse(t, "{containers: [{name: a, image: 'host:5000/a:2@sha256:ab'}, {name: b, image: new}, {name: c, image: 'same:1'}]}")
	changed, _ := Compare("Thing a", Masks{}, before.Object, after.Object)
	assert.Equal(t, []change.Version{{Name: "host:5000/a", From: "1", To: "2@sha256:ab"}, {Name: "new", From: "old", To: "latest"}}, changed.Images)
}

func TestAMessageLosesTheSecretsThatItQuotes(t *testing.T) {
	b := Built{Manifest: parse(t, "{a: hush-hush, b: plain}"), Masks: Masks{Hidden: Paths{"spec.a": true}}}
	assert.Equal(t, "[secret] is not plain", b.MaskMessage("hush-hush is not plain"))
}
