package markers

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const podAsJSON = `{"kind": "Pod", "metadata": {"name": "web", "annotations": {"fluxcd.io/markers": {"i": "ns:app"}}}, "i": "x"}`

// applyInPlace does what the command does with some paths.
func applyInPlace(t *testing.T, paths ...string) Result {
	t.Helper()
	result, err := Apply(readAll(t, paths...), nil)
	require.NoError(t, err)
	require.NoError(t, Write(result.Files))
	return result
}

func TestAKustomizationFollowsARenamedFile(t *testing.T) {
	// In each text, EXT is json before and yaml after. Nothing else may change.
	for name, text := range map[string]string{
		"comments and spacing": "# a.json\nresources:\n\n    -   a.EXT   # a.json\n    - b.json\n    - sub/a.json\ncommonAnnotations: {from: a.json}\n",
		"quotes and brackets":  "resources: [\"é.json\", './a.EXT']\npatchesStrategicMerge: [\"sub/../a.EXT\"]",
		"saved on Windows":     utf8BOM + "---\r\nkind: Kustomization\r\nresources:\r\n- a.EXT\r\n",
		"written as JSON":      "{\n  \"resources\": [\n    \"a.EXT\"\n  ]\n}\n",
		"patches":              "patches:\n- path: a.EXT\n  target: {name: a.json}\n- {path: a.EXT}\n",
		"an alias":             "resources:\n- &file a.EXT\ntransformers:\n- *file\n",
		"a block of text":      "resources:\n- >-\n  a.EXT\n",
		"a component":          "kind: Component\nresources:\n- a.EXT\n",
		"already changed":      "resources:\n- a.yaml\n",
		"a URL":                "resources:\n- https://example.com/a.json\n",
	} {
		t.Run(name, func(t *testing.T) {
			dir := folder(t, files{"a.json": podAsJSON, "kustomization.yaml": strings.ReplaceAll(text, "EXT", "json")})
			applyInPlace(t, dir)
			assert.Equal(t, files{"a.yaml": filter(t, podAsJSON), "kustomization.yaml": strings.ReplaceAll(text, "EXT", "yaml")}, contentOf(t, dir))
		})
	}
}

func TestAKustomizationGetsBothItsMarkersAndTheNewName(t *testing.T) {
	text := `{"metadata": {"annotations": {"fluxcd.io/markers": {"images[0].newTag": "ns:app:tag"}}}, "resources": ["a.json"], "images": [{"newTag": "v1"}]}`
	want := strings.Replace(filter(t, text), "a.json", "a.yaml", 1)
	for _, name := range []string{"kustomization.yaml", "kustomization.json"} {
		dir := folder(t, files{"a.json": podAsJSON, name: text})
		applyInPlace(t, dir)
		assert.Equal(t, files{"a.yaml": filter(t, podAsJSON), "kustomization.yaml": want}, contentOf(t, dir), name)
	}
}

func TestKustomizationsOutsideTheNamedPathFollowToo(t *testing.T) {
	for name, c := range map[string]struct {
		extra       files
		path        string
		wantSibling string
	}{
		"in a Git repository":             {files{".git/HEAD": ""}, "base/a.json", "../base/a.yaml"},
		"in a linked work tree":           {files{".git": "gitdir: elsewhere"}, "base", "../base/a.yaml"},
		"without Git, above the file":     {nil, "base/a.json", "../base/a.json"},
		"without Git, in the named paths": {nil, ".", "../base/a.yaml"},
	} {
		t.Run(name, func(t *testing.T) {
			content := files{
				"base/a.json":              podAsJSON,
				"base/kustomization.yml":   "resources: [a.json]",
				"Kustomization":            "resources: [base/a.json]",
				"prod/kustomization.yaml":  "resources: [../base/a.json]",
				"other/a.json":             "{}",
				"other/kustomization.yaml": "resources: [a.json]",
			}
			maps.Copy(content, c.extra)
			dir := folder(t, content)
			t.Chdir(dir)
			result := applyInPlace(t, c.path)
			after := contentOf(t, dir)
			assert.Equal(t, "resources: [a.yaml]", after["base/kustomization.yml"])
			assert.Equal(t, "resources: [base/a.yaml]", after["Kustomization"])
			assert.Equal(t, "resources: ["+c.wantSibling+"]", after["prod/kustomization.yaml"])
			assert.Equal(t, "resources: [a.json]", after["other/kustomization.yaml"])
			assert.Contains(t, strings.Split(result.Notes.Error(), "\n"), "Kustomization:1: base/a.json becomes base/a.yaml")
		})
	}
}

func TestAFolderNamedThroughALinkHasItsKustomizationWrittenOnce(t *testing.T) {
	dir := folder(t, files{"a.json": podAsJSON, "kustomization.yaml": "resources: [a.json]"})
	link := filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(dir, link))
	assert.Len(t, applyInPlace(t, link).Files, 2)
	assert.Equal(t, "resources: [a.yaml]", contentOf(t, dir)["kustomization.yaml"])
}

func TestARenameThatAKustomizationCannotFollowIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"configMapGenerator:\n- name: c\n  files:\n  - a.json\n": "kustomization.yaml:4: a.json is used as data here",
		"---\nsecretGenerator:\n- files: [key=a.json]\n":         "kustomization.yaml:3: a.json is used as data here",
		"resources:\n- a.yaml\n- a.json\n":                       "kustomization.yaml:3: a.json becomes a.yaml, which is listed already",
		"resources:\n- \"a.js\\x6fn\"\n":                         "kustomization.yaml:2: a.json becomes a.yaml, but this entry cannot be rewritten",
	} {
		result, err := Apply(readAll(t, folder(t, files{"a.json": podAsJSON, "kustomization.yaml": text})), nil)
		assert.ErrorContains(t, err, want)
		assert.Empty(t, result.Files)
	}

	dir := folder(t, files{"a.json": podAsJSON, "shared.txt": "resources: [a.json]"})
	require.NoError(t, os.Symlink("shared.txt", filepath.Join(dir, "kustomization.yaml")))
	_, err := Apply(readAll(t, dir), nil)
	assert.ErrorContains(t, err, "kustomization.yaml:1: a.json becomes a.yaml, but this kustomization is a symbolic link")
}

func TestAKustomizationThatIsNotYAMLIsNotedIfItMentionsTheFile(t *testing.T) {
	dir := folder(t, files{"a.json": podAsJSON, "kustomization.yaml": "{{ if }}: [ a.json", "other/kustomization.yaml": "{{ if }}: ["})
	notes := applyInPlace(t, dir).Notes
	require.Len(t, notes, 1)
	assert.ErrorContains(t, notes, "kustomization.yaml:1: this kustomization cannot be parsed, and it mentions a.json")
}

func TestAKustomizationFollowsAFileThatMigrateRenames(t *testing.T) {
	const workload = `{"kind": "Pod", "spec": {"containers": [{"name": "web", "image": "app:1"}]},
		"metadata": {"name": "web", "annotations": {"fluxcd.io/automated": "true", "fluxcd.io/tag.web": "semver:1"}}}`
	dir := folder(t, files{"a.json": workload, "kustomization.yaml": "resources: [a.json]"})
	migration, err := Migrate(readAll(t, dir), MigrateOptions{Namespace: "ns", PoliciesPath: filepath.Join(dir, "policies.yaml")})
	require.NoError(t, err)
	require.NoError(t, Write(migration.Files))
	assert.FileExists(t, filepath.Join(dir, "a.yaml"))
	assert.Equal(t, "resources: [a.yaml]", contentOf(t, dir)["kustomization.yaml"])
}
