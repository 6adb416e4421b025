package markers

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/tests/oracle"
)

func checked(t *testing.T, dir string, options CheckOptions) Report {
	t.Helper()
	report, err := Check(readAll(t, dir), options)
	require.NoError(t, err)
	return report
}

var appPolicy = CheckOptions{Policies: []string{"ns:app"}}

func withMarker(text string) string { return strings.ReplaceAll(text, "#M", appMarker) }

func TestCheckFailsExactlyWhenFluxWouldNotUpdateTheFile(t *testing.T) {
	const misplaced, malformed = "Flux does not see a marker here", "Flux cannot read this marker"
	for _, c := range []struct{ name, text, want string }{
		{"a.yaml", "i: x #M\n", ""},
		{"a.yml", "i: 'x' #M\r\n", ""},
		{"Kustomization", "c:\n- x #M\n", ""},
		{"a.yaml", "c:\n#M\n- x\n", ""},
		{"a.yaml", "i:\n  #M\n  x\n", ""},
		{"a.yaml", "s: {\n  i: \"x\", #M\n}\n", ""},
		{"a.yaml", "i: &a x #M\nj: *a\n", ""},
		{"a.yaml", "i: x ##{\"$imagepolicy\":\"ns:app\",\"why\":\"#1\"}\n", ""},
		{"a.yaml", "# j: y #M\n# Markers use $imagepolicy.\ni: x #M\n", ""},
		{"a.yaml", "j: y # has no $imagepolicy marker\nk: z # imagePolicy: Always\ni: x #M\n", ""},
		{"a.yaml", "a: 1\n---\nkind: List\nitems:\n- kind: Pod\n  i: x #M\n", ""},

		{"a.yaml", "a: 1\n#M\ni: x\n", ":2: " + misplaced},
		{"a.yaml", "i: #M\n  x\n", ":1: " + misplaced},
		{"a.yaml", "a: 1\n---\ni: #M\n", ":3: " + misplaced},
		{"a.yaml", "s: {i: x} #M\n", ":1: " + misplaced},
		{"a.yaml", "s: [x] #M\n", ":1: " + misplaced},
		{"a.yaml", "a: &a x\ni: *a #M\n", ":2: " + misplaced},
		{"a.yaml", "patch: |\n  i: x #M\n", ":2: " + misplaced},
		{"a.yaml", "c:\n#M\n- x # hides it\n", ":2: " + misplaced},
		{"a.yaml", "i: x # {'$imagepolicy': 'ns:app'}\n", ":1: " + malformed},
		{"a.yaml", "i: x # {\"\": \"ns:app\"}\n", ":1: " + malformed},
		{"a.yaml", "i: x # {\"imagePolicy\": \"ns:app\"}\n", ":1: " + malformed},
		{"a.yaml", "i: x #M renovate\n", ":1: " + malformed},
		{"a.yaml", "i: x # why #M\n", ":1: " + malformed},
		{"a.yaml", "i: x # {\"$imagePolicy\": \"ns:app\"}\n", ":1: " + malformed},
		{"a.yaml", "i: x # {\"imagepolicy\": \"ns:app\"}\n", ":1: " + malformed},
		{"a.yaml", "i: x # {\"$imagepolicy\": \"ns:app\", \"n\": 1}\n", ":1: " + malformed},
		{"a.yaml", "i: x # {\"$imagepolicy\": \"app\"}\n", `:1: "app" does not name a policy`},
		{"a.yaml", "i: x # {\"$imagepolicy\": \"ns:app:image\"}\n", `:1: unknown image part "image"`},
		{"a.yaml", "i: x # {\"$imagepolicy\": \"ns:ap\"}\n", `:1: there is no ImagePolicy ap in these files (did you mean "app"?)`},
		{"a.yaml", "i: x # {\"$imagepolicy\": \"web:app\"}\n", ":1: the policy app is in the namespace ns, not in web"},
		{"a.YAML", "i: x #M\n", ":1: Flux reads only files that end in .yaml"},
		{"a.yaml.txt", "i: x #M\n", ":1: Flux reads only files that end in .yaml"},
		{"a.yaml", "- op: replace\n  path: /i\n  value: x #M\n", ":3: Flux skips this file, since the document on line 1 is not a map"},
		{"a.yaml", "i: x #M\n---\n{{ if }}: [\n", ":1: Flux skips this file, since a part of it is not valid YAML"},
		{"a.yaml", "i: x #M\n--- {a: 1}\n", ":1: Flux skips this file, which it cannot load"},
		{"a.yaml", "i: x #M\nmetadata: [a]\n", ":1: Flux skips this file, which it cannot load"},
		{"a.yaml", "kind: List\nitems:\n- apiVersion: v1\n  kind: Pod\n  metadata: {name: a}\n  i: x #M\n", ":6: Flux would write this List's objects to other files"},
		{"a.yaml", "\xff\xfe" + strings.Join(strings.Split(withMarker("i: x #M\n"), ""), "\x00") + "\x00", ":1: Flux finds no marker in a file that is saved as UTF-16"},
		{"a.yaml", pod(`{"i": "ns:app"}`, "i: x\n"), ":5: Pod web: i lacks the marker ns:app"},
		{"a.json", asJSON(t, pod(`{"i": "ns:app"}`, "i: x\n"))[0], ":1: Pod web: i lacks the marker ns:app"},
	} {
		text := withMarker(c.text)
		dir := folder(t, files{c.name: text, "README.md": withMarker("image: x #M")})
		report := checked(t, dir, appPolicy)
		require.NoError(t, oracle.Update(dir, selectedImages))
		assert.Equal(t, c.want == "", contentOf(t, dir)[c.name] != text, "whether Flux updates %q", c.text)
		if c.want == "" {
			assert.Empty(t, report.Errors, c.text)
			assert.Equal(t, 1, report.Markers, c.text)
		} else {
			assert.Contains(t, report.Errors.Error(), filepath.Join(dir, c.name)+c.want, c.text)
			assert.Zero(t, report.Markers, c.text)
		}
	}
}

func TestFindingsComeInTheOrderOfTheLines(t *testing.T) {
	report := checked(t, folder(t, files{"a.yaml": withMarker("a: [x] #M\nb: x # {\"$imagepolicy\": \"app\"}\n")}), appPolicy)
	require.Len(t, report.Errors, 2)
	assert.Equal(t, []int{1, 2}, []int{report.Errors[0].Line, report.Errors[1].Line})
}

func TestAPolicyCountsOnlyForAnAutomationThatUsesIt(t *testing.T) {
	const api = "apiVersion: image.toolkit.fluxcd.io/v1\n"
	for automation, want := range map[string]string{
		"metadata: {name: a, namespace: ns}":                                                                      "",
		"spec: {update: {path: ./apps/}, policySelector: {matchLabels: {team: a}}}":                               "",
		"spec: {update: {path: './${env}'}, policySelector: {matchExpressions: [{key: team, operator: Exists}]}}": "",
		"metadata: {name: a, namespace: flux-system}":                                                             "none is in ns; move the policy to flux-system",
		"spec: {update: {path: ./app}}":                                                                           "this file is outside ./app",
		"spec: {policySelector: {matchLabels: {team: b}}}":                                                        "excludes the policy app",
		"spec: {policySelector: {matchExpressions: [{key: team, operator: NotIn, values: [a]}]}}":                 "excludes the policy app",
	} {
		dir := folder(t, files{
			".git/HEAD": "", "apps/a.yaml": withMarker("i: x #M\n"),
			"flux.yaml": api + "kind: ImagePolicy\nmetadata: {name: app, labels: {team: a}}\n---\n" + api + "kind: ImageUpdateAutomation\n" + automation,
		})
		report := checked(t, filepath.Join(dir, "apps"), CheckOptions{Definitions: readAll(t, filepath.Join(dir, "flux.yaml"))})
		assert.Contains(t, report.Errors.Error(), want, automation)
		assert.Equal(t, want == "", len(report.Errors) == 0, automation)
	}
	report := checked(t, folder(t, files{"a.yaml": withMarker("i: x #M\n")}), CheckOptions{Policies: []string{"ns:app"}, Namespace: "flux-system"})
	assert.Contains(t, report.Errors.Error(), "only the policies of its own namespace, flux-system")
}

func TestCheckWarnsOfTheDamageThatFluxDoes(t *testing.T) {
	const policy = "apiVersion: image.toolkit.fluxcd.io/v1\nkind: ImagePolicy\nmetadata: {name: app, namespace: ns}\n"
	for _, c := range []struct{ text, warning, damage string }{
		{"i: x #M\n---\ns: |-\n  a \n  b\n", ":3: the document: Flux's rewrite of this file will turn the block s into one quoted line", `s: "a \nb"`},
		{"i: x #M\ns: {a: }\n", ":2: the document: Flux's rewrite of this file will change s.a", "{a: ''}"},
		{"i: 1.2 # {\"$imagepolicy\": \"ns:app:tag\"}\n", ":1: this value is not a string", "!!float 2.0.0"},
		{"i: | #M\n  a\n  b\n", ":1: Flux will replace this whole block", "\n  acme/app:2.0.0\n"},
		{"i: acme/app:1 # {\"$imagepolicy\": \"ns:app:tag\"}\n", ":1: this value is more than a tag", "i: 2.0.0"},
		{"i: acme/app:1 # {\"$imagepolicy\": \"ns:app:name\"}\n", ":1: this value is more than a name", "i: acme/app #"},
		{"i: acme/app@sha256:1 # {\"$imagepolicy\": \"ns:app:digest\"}\n", ":1: this value is more than a digest", `i: ""`},
		{"newTag: v1 #M\n", ":1: Flux will write the whole image here; end the marker with :tag", "newTag: acme/app:2.0.0"},
		{"repository: acme/app #M\ntag: v1\n", ":1: Flux will write the whole image here; end the marker with :name", "repository: acme/app:2.0.0"},
		{"i: sha256:1 # {\"$imagepolicy\": \"ns:app:digest\"}\n", ":1: the policy has no digest", `i: ""`},
	} {
		report := checked(t, folder(t, files{"a.yaml": withMarker(c.text), "policy.yaml": policy}), CheckOptions{})
		assert.Empty(t, report.Errors)
		assert.Contains(t, report.Warnings.Error(), c.warning)
		assert.Contains(t, afterFlux(t, withMarker(c.text)), c.damage)
	}
	harmless := withMarker("---\nmetadata:\n    annotations: {}\n\ni: x #M\ns: |\n  a\n  b\nm: &m {a: 1}\no:\n  <<: *m\n")
	assert.Equal(t, Report{Markers: 1}, checked(t, folder(t, files{"a.yaml": harmless, "b.yaml": "s: |-\n  a \n  b\n"}), appPolicy))
}
