package markers

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// In these cases, M stands for the marker, and the image to update is acme/app:1.
var layouts = map[string]struct{ path, in, want string }{
	"plain":             {"spec.image", "spec:\n    image:   acme/app:1\n\n    z:  1\n", "spec:\n    image:   acme/app:1 M\n\n    z:  1\n"},
	"quoted":            {"a", "a: 'acme/app:1'  \n", "a: 'acme/app:1' M\n"},
	"no final newline":  {"a", `a: "acme/app:1"`, `a: "acme/app:1" M`},
	"by name":           {"c[name=b].i", "c:\n- name: a\n  i: x\n- i: acme/app:1\n  name: b\n", "c:\n- name: a\n  i: x\n- i: acme/app:1 M\n  name: b\n"},
	"by index":          {"c[1]", "c:\n  - x\n  - acme/app:1\n", "c:\n  - x\n  - acme/app:1 M\n"},
	"quoted key":        {`d[\"a.b/c\"]`, "d:\n  a.b/c: acme/app:1\n", "d:\n  a.b/c: acme/app:1 M\n"},
	"non-ASCII":         {"größe", "größe: acme/app:1 # 日本\n", "# 日本\ngröße: acme/app:1 M\n"},
	"other comment":     {"c[0].i", "c:\n  - i: acme/app:1 # keep me\n", "c:\n  # keep me\n  - i: acme/app:1 M\n"},
	"other marker":      {"a", `a: acme/app:1 # {"$imagepolicy": "ns:old"}` + "\n", "a: acme/app:1 M\n"},
	"same marker":       {"a", `a: acme/app:1   #{"$imagepolicy":"ns:app"}` + "\n", `a: acme/app:1   #{"$imagepolicy":"ns:app"}` + "\n"},
	"on the next line":  {"a", "a:\n  acme/app:1\nb: 1\n", "a:\n  acme/app:1 M\nb: 1\n"},
	"folded":            {"a", "a: >- # why\n  acme/app:1\nb: 1\n", "# why\na: acme/app:1 M\nb: 1\n"},
	"tagged":            {"a", "a: !!str &x acme/app:1\n", "a: !!str &x acme/app:1 M\n"},
	"flow":              {"s.c[0].i", "s: {c: [{i: \"acme/app:1\", p: [1, 2]}], e: } # why\nz:  1\n", "# why\ns:\n  c:\n  - i: \"acme/app:1\" M\n    p: [1, 2]\n  e: null\nz:  1\n"},
	"flow item":         {"c[0].i", "c:\n  - {x: 1, i: acme/app:1}\n  - {x:  2}\n", "c:\n  - x: 1\n    i: acme/app:1 M\n  - {x:  2}\n"},
	"flow on lines":     {"c[1]", "c: [\n  x, # one\n  acme/app:1,\n]\nz: 1\n", "c:\n  - x # one\n  - acme/app:1 M\nz: 1\n"},
	"trailing spaces":   {"a", "s: |-\n  x \n  y\na: acme/app:1\n", "s: |-\n  x \n  y\na: acme/app:1 M\n"},
	"odd line break":    {"a", "s: \"x\u2028y\"\na: acme/app:1\n", "s: \"x\u2028y\"\na: acme/app:1 M\n"},
	"other documents":   {"a", "a: acme/app:1\n--- # two\n\n---\nb:   [1,2]\n...\n", "a: acme/app:1 M\n--- # two\n\n---\nb:   [1,2]\n...\n"},
	"alias":             {"b", "a: &x acme/app:1\nb: *x\n", "a: &x acme/app:1\nb: acme/app:1 M\n"},
	"through an alias":  {"b.i", "a: &x\n  i: acme/app:1\nb: *x\n", "a: &x\n  i: acme/app:1\nb:\n  i: acme/app:1 M\n"},
	"through a merge":   {"b.i", "a: &x\n  i: acme/app:1\nb:\n  <<: *x\nc: 1\n", "a: &x\n  i: acme/app:1\nb:\n  <<: *x\n  i: acme/app:1 M\nc: 1\n"},
	"anchored flow map": {"a.i", "a: &x {i: acme/app:1}\n", "a:\n  &x\n  i: acme/app:1 M\n"},
}

func TestOnlyTheMarkedLinesChangeAndFluxUpdatesThatField(t *testing.T) {
	for name, c := range layouts {
		for saved, save := range map[string]func(string) string{
			"clean":   func(text string) string { return "---\n" + text },
			"windows": func(text string) string { return utf8BOM + strings.ReplaceAll(text, "\n", "\r\n") },
		} {
			t.Run(name+"/"+saved, func(t *testing.T) {
				markers := `{"` + c.path + `": "ns:app"}`
				in := save(pod(markers, c.in))
				out := filter(t, in)
				require.Equal(t, save(pod(markers, strings.ReplaceAll(c.want, " M", " "+appMarker))), out)
				assert.Equal(t, out, filter(t, out), "a second run must change nothing")
				assert.Equal(t, asJSON(t, in), asJSON(t, out))

				before, after := strings.Join(asJSON(t, in), ""), strings.Join(asJSON(t, afterFlux(t, out)), "")
				last := strings.LastIndex(before, "acme/app:1")
				assert.Equal(t, before[:last]+"acme/app:2.0.0"+before[last+len("acme/app:1"):], after)
			})
		}
	}
}

func TestEachShapeOfInputBecomesDocumentsThatFluxUpdates(t *testing.T) {
	const (
		a       = `{"kind": "Pod", "metadata": {"name": "a", "annotations": {"fluxcd.io\/markers": "{\"image\": \"ns:app\"}"}}, "image": "acme/app:1"}`
		b       = `{"kind": "Service", "data": {"on": "yes", "n": 1.50, "big": 12345678901234567890, "e": "\ud83d\ude00", "t": " a\nb", "z": null}}`
		service = "kind: Service\ndata:\n  \"on\": \"yes\"\n  \"n\": 1.50\n  big: 12345678901234567890\n  e: \"\\U0001F600\"\n  t: \" a\\nb\"\n  z: null\n"
		want    = "kind: Pod\nmetadata:\n  name: a\n  annotations:\n    fluxcd.io/markers: '{\"image\": \"ns:app\"}'\nimage: acme/app:1 " + appMarker + "\n---\n" + service
	)
	for name, in := range map[string]string{
		"array":        "[" + a + ",\n\t" + b + "]",
		"nested array": "[[" + a + "], null, [" + b + "]]",
		"concatenated": a + "\n" + b,
		"jsonnet -y":   a + "\n---\n" + b + "\n...\n",
		"List":         `{"apiVersion": "v1", "kind": "List", "items": [` + a + "," + b + "]}",
	} {
		out := filter(t, in)
		assert.Equal(t, want, out, name)
		assert.Equal(t, strings.Replace(want, "app:1", "app:2.0.0", 1), afterFlux(t, out), name)
	}
	assert.Equal(t, "---\n"+want, filter(t, "--- "+a+"\n--- "+b+"\n"), "Flux skips a file with text after ---")
}

func TestAListIsSplitSinceFluxWouldWriteItElsewhere(t *testing.T) {
	list := "# generated\napiVersion: v1\nkind: List\nitems:\n- kind: Pod\n  metadata: &m {name: a}\n  image: acme/app:1 " + appMarker + "\n- kind: Service\n  metadata: *m\n"
	out := filter(t, list)
	assert.Equal(t, "# generated\nkind: Pod\nmetadata: &m {name: a}\nimage: acme/app:1 "+appMarker+"\n---\nkind: Service\nmetadata: {name: a}\n", out)
	assert.Contains(t, afterFlux(t, out), "acme/app:2.0.0")
}

func TestEveryFormOfAnnotationIsReadAndNoneThatAClusterRejectsIsKept(t *testing.T) {
	long := strings.Repeat("k", 57)
	for annotation, isKept := range map[string]bool{
		`fluxcd.io/marker.c.0.` + long[:52] + `: ns:app`:                                               true,
		`fluxcd.io/marker.c.0.image: '{"$imagepolicy": "ns:app"}'`:                                     true,
		`comment.kyaml.io/set.c.0.image: '# {"$imagepolicy": "ns:app"}'`:                               true,
		`fluxcd.io/marker.c.0.` + long[:53] + `: ns:app`:                                               false,
		`fluxcd.io/marker.c.0.image: {"$imagepolicy": "ns:app"}`:                                       false,
		"fluxcd.io/marker.c.0.image:\n      $imagepolicy: ns:app":                                      false,
		"comment.kyaml.io/set.c.[name=a].image: |\n      ns:app":                                       false,
		"fluxcd.io/markers:\n      c[0].image: ns:app":                                                 false,
		`fluxcd.io/markers: '{"c[0].image": "ns:app"}` + strings.Repeat(" ", maxAnnotationBytes) + `'`: false,
	} {
		key := "image"
		if i := strings.Index(annotation, "kkk"); i >= 0 {
			key = annotation[i:strings.Index(annotation, ":")]
		}
		body := "c:\n- name: a\n  " + key + ": acme/app:1"
		in := "metadata:\n  annotations:\n    " + annotation + "\n  name:  web\n" + body
		want := "metadata:\n  name:  web\n" + body
		if isKept {
			want = in
		}
		assert.Equal(t, want+" "+appMarker, filter(t, in), "%.80s", annotation)
	}
	assert.Equal(t, "metadata: {annotations: {a: b}}\ni: x "+appMarker, filter(t, "metadata: {annotations: {a: b, fluxcd.io/markers: {i: 'ns:app'}}}\ni: x"))
}

func TestAnnotationsThatAnAliasSharesCanBeRemoved(t *testing.T) {
	out := filter(t, "metadata:\n  annotations: &a\n    fluxcd.io/markers: {i: 'ns:app'}\nt: *a\ni: x\n")
	assert.Equal(t, []string{`{"i":"acme/app:2.0.0","t":{}}`}, asJSON(t, afterFlux(t, out)))
}

func TestATagThatLooksLikeANumberStaysText(t *testing.T) {
	for _, tag := range []string{"0362525", "1.30", "1e3", "12", "no", "2026-01-02", "1_000"} {
		out := filter(t, pod(`{"tag": "ns:app:tag"}`, "tag: "+tag+"\n"))
		assert.Contains(t, asJSON(t, out)[0], `"tag":"`+tag+`"`)
		assert.Contains(t, asJSON(t, afterFlux(t, out))[0], `"tag":"2.0.0"`)
	}
}

func TestErrorsNameTheLocationTheCauseAndTheRemedy(t *testing.T) {
	const body = "spec:\n  containers:\n  - {name: app, image: x}\n  - {name: two}\n  - {name: two}\n  none:\n  text: |\n    a\n  a.b: hunter2\n"
	for markers, want := range map[string]string{
		`{"spec.containers[name=ap].image": "ns:app"}`: `spec.containers[name=ap].image matches nothing; the closest existing path is spec.containers; for the next step, did you mean "[name=app]"?`,
		`{"spec.containers[7].image": "ns:app"}`:       "the closest existing path is spec.containers; for the next step, use one of [name=app], [name=two]",
		`{"spec.a.b": "ns:app"}`:                       `the closest existing path is spec; for the next step, use one of ["a.b"], containers, none, text`,
		`{"spec.containers[0]": "ns:app"}`:             "spec.containers[0] is a map or a list, not a single value",
		`{"spec.containers[name=two].name": "ns:app"}`: "spec.containers[name=two] matches 2 entries",
		`{"spec.none": "ns:app"}`:                      `has no value; give it one, or ""`,
		`{"spec.text": "ns:app"}`:                      "is a multi-line string",
		`{"spec..x": "ns:app"}`:                        "is not a path",
		`{"kind": "app"}`:                              `"app" does not name a policy`,
		`{"kind": "ns:a\" b"}`:                         "does not name a policy",
		`{"kind": "ns:app:image"}`:                     `unknown image part "image"`,
		`{"kind": "ns:app", ".kind": "ns:side"}`:       "kind is given both ns:app and ns:side",
		`{"kind": "ns:app"`:                            "must hold one JSON object",
	} {
		result, err := Apply(stream(t, "a: 1\n---\n"+pod(markers, body)), nil)
		require.ErrorIs(t, err, problem.ErrInvalid, markers)
		assert.ErrorContains(t, err, "in:7: Pod web: ", markers)
		assert.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
		assert.Empty(t, result.Files)
	}

	for in, want := range map[string]string{
		"a: 1\n---\nb: 1\n\tc: 2\n":                      "in:4: not valid YAML",
		"%YAML 1.1\n---\na: 1\n":                         "has a directive such as %YAML",
		"metadata: {annotations: {fluxcd.io/marker: x}}": "unknown annotation fluxcd.io/marker; use fluxcd.io/markers",
		`"kind: Pod\nimage: x\n"`:                        "in:1: this document is a string, not a manifest",
		`["kind: Pod"]`:                                  "in:1: this document is a string, not a manifest",
		"a: \xff\n":                                      "save it as UTF-8",
		"{\"kind\": \"Pod\",\n":                          "not valid YAML or JSON",
		"kind: Job\nspec:\n  template:\n    metadata:\n      annotations:\n        fluxcd.io/markers: '{}'\n": "in:6: Job: fluxcd.io/markers has no effect in spec.template.metadata.annotations",
		pod(`{"kind": "ns:app"}`, "---\n- op: remove\n"):                                                      "in:7: the document: it is not a map",
	} {
		_, err := Apply(stream(t, in), nil)
		assert.ErrorContains(t, err, want)
	}
}

func TestInputWithoutAnyMarkerIsNoted(t *testing.T) {
	for in, isNoted := range map[string]bool{
		"metadata: {annotations: {flux.io/markers: '{}'}}\n": true, pod(`{"kind": "ns:app"}`, ""): false, "i: x " + appMarker: false,
	} {
		result, err := Apply(stream(t, in), nil)
		require.NoError(t, err)
		assert.Equal(t, isNoted, strings.Contains(result.Notes.Error(), "no object declares a marker"), in)
	}
}

func TestInputOverTheLimitsIsRejected(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 30; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	nested := func(depth int) string { return strings.Repeat(`{"a":`, depth) + "1" + strings.Repeat("}", depth) }
	for in, want := range map[string]string{
		bomb:                     "aliases expand the file to more than ten times its size",
		"a: &a\n  <<: *a\n":      "no anchor contains an alias of itself",
		nested(maxDepth + 1):     "nested more than 200 levels",
		"a: " + nested(100_000):  "nested more than 200 levels",
		nested(1_000_000):        "nested more than 200 levels",
		"a: " + nested(maxDepth): "nested more than 200 levels",
		pod("{"+strings.Repeat(`"kind": "ns:app",`, maxMarkers)+`"kind": "ns:app"}`, ""): "more than 1000 markers",
	} {
		_, err := Apply(stream(t, in), nil)
		assert.ErrorContains(t, err, want)
	}
	assert.Contains(t, filter(t, nested(maxDepth)), "a: 1")

	huge := filepath.Join(folder(t, files{"a.yaml": ""}), "a.yaml")
	require.NoError(t, os.Truncate(huge, maxBytes+1))
	_, err := Read(filepath.Dir(huge))
	assert.ErrorContains(t, err, "larger than the limit of 128 MiB")
}

func TestAFolderIsEditedInPlace(t *testing.T) {
	marked := pod(`{"i": "ns:app"}`, "i: x\n")
	done := strings.Replace(marked, "i: x", "i: x "+appMarker, 1)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(marked)
	require.NoError(t, err)
	asJSON := asJSON(t, marked)[0]
	others := files{
		"chart/templates/a.yaml": "{{ if }}: [", "README.md": marked + appMarker, ".git/a.yaml": marked, "package.json": `{"a": 1}`,
		"patch.yaml": "- op: replace\n  value: x " + appMarker + "\n",
	}
	content := files{"a.yaml": marked, "sub/Kustomization": marked, "powershell.yml": utf16, "new.json": asJSON, "again.json": asJSON, "again.yaml": done + "old: 1\n"}
	for name, text := range others {
		content[name] = text
	}
	dir := folder(t, content)
	require.NoError(t, os.Chmod(filepath.Join(dir, "a.yaml"), 0o640))
	require.NoError(t, os.Chmod(filepath.Join(dir, "new.json"), 0o600))

	result, err := Apply(readAll(t, dir, filepath.Join(dir, "a.yaml")), nil)
	require.NoError(t, err)
	require.NoError(t, Write(result.Files))
	converted := filter(t, asJSON)
	want := files{"a.yaml": done, "sub/Kustomization": done, "powershell.yml": done, "new.yaml": converted, "again.yaml": converted}
	for name, text := range others {
		want[name] = text
	}
	assert.Equal(t, want, contentOf(t, dir))
	for name, mode := range map[string]os.FileMode{"a.yaml": 0o640, "new.yaml": 0o600} {
		info, err := os.Stat(filepath.Join(dir, name))
		require.NoError(t, err)
		assert.Equal(t, mode, info.Mode(), name)
	}

	result, err = Apply(readAll(t, dir), nil)
	require.NoError(t, err)
	assert.Empty(t, result.Files)

	_, err = Apply(readAll(t, folder(t, files{"a.json": asJSON, "a.yaml": "kind: Other\n"})), nil)
	assert.ErrorContains(t, err, "a.yaml already exists with other content")
}

func TestAWriteThatFailsChangesNoFile(t *testing.T) {
	before := files{"a.yaml": "old"}
	dir := folder(t, before)
	err := Write([]File{{Path: filepath.Join(dir, "a.yaml"), Text: "new"}, {Path: filepath.Join(dir, "missing/b.yaml"), Text: "new"}})
	assert.ErrorContains(t, err, "no file was changed")
	assert.Equal(t, before, contentOf(t, dir))
}

func TestWritePreservesSymbolicLinks(t *testing.T) {
	dir := folder(t, files{"real.yaml": "old"})
	link := filepath.Join(dir, "link.yaml")
	require.NoError(t, os.Symlink("real.yaml", link))
	require.NoError(t, Write([]File{{Path: link, Text: "new"}}))
	assert.Equal(t, files{"real.yaml": "new", "link.yaml": "new"}, contentOf(t, dir))
}
