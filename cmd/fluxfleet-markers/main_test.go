package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	declared = "kind: Pod\nmetadata:\n  annotations:\n    fluxcd.io/markers: '{\"image\": \"ns:app\"}'\nimage: app:1\n"
	marked   = "kind: Pod\nmetadata:\n  annotations:\n    fluxcd.io/markers: '{\"image\": \"ns:app\"}'\nimage: app:2 # {\"$imagepolicy\": \"ns:app\"}\n"
	fluxV1   = "kind: Pod\nmetadata:\n  name: web\n  annotations: {fluxcd.io/automated: 'true', fluxcd.io/tag.web: 'semver:1'}\nspec:\n  containers:\n  - name: web\n    image: app:1\n"
)

func inFolder(t *testing.T, files map[string]string) {
	t.Chdir(t.TempDir())
	for name, content := range files {
		require.NoError(t, os.WriteFile(name, []byte(content), 0o600))
	}
}

func command(line, stdin string) (code int, stdout, stderr string) {
	var out, errOut strings.Builder
	code = run(strings.Fields(line), strings.NewReader(stdin), &out, &errOut)
	return code, out.String(), errOut.String()
}

func content(t *testing.T, name string) string {
	text, err := os.ReadFile(name)
	require.NoError(t, err)
	return string(text)
}

func TestResultsNotesAndExitCodes(t *testing.T) {
	for line, want := range map[string]struct {
		code           int
		stdout, stderr string
	}{
		"apply":                                         {0, "image: app:1 # {", ""},
		"apply --previous marked.yaml":                  {0, marked, ""},
		"apply --previous typo.yaml":                    {2, "", "there is no file or folder typo.yaml"},
		"apply --previous typo.yaml --to new.yaml":      {2, "", "there is no file or folder typo.yaml"},
		"apply marked.yaml --to new.yaml":               {2, "", "--to is for standard input"},
		"apply --to missing/new.yaml":                   {1, "", "cannot write missing/new.yaml"},
		"apply --to new.json":                           {0, "", "wrote new.json, which Flux will skip"},
		"check - --against -":                           {2, "", "standard input is empty"},
		"check marked.yaml --policy ns:app":             {0, "Working markers: 1. Errors: 0.", ""},
		"check marked.yaml --policy ns:app --against -": {0, "The files are current.", ""},
		"check . --policy ns:app --against -":           {1, "glob.yaml:1: Pod web: it is no longer generated", ""},
		"check marked.yaml":                             {1, "marked.yaml:5: there is no ImagePolicy app", ""},
		"check marked.yaml -o json":                     {1, `"line": 5,`, ""},
		"check marked.yaml --policy app":                {2, "", "does not name a policy"},
		"check":                                         {2, "", "See `fluxfleet-markers check --help`"},
		"migrate glob.yaml":                             {3, "", "Choose one:"},
		"migrate glob.yaml -n Flux":                     {2, "", "is not a valid namespace"},
		"aply":                                          {2, "", "unknown command"},
	} {
		inFolder(t, map[string]string{"marked.yaml": marked, "glob.yaml": strings.Replace(fluxV1, "semver:1", "glob:*", 1)})
		code, stdout, stderr := command(line, declared)
		assert.Equal(t, want.code, code, line)
		for printed, text := range map[string]string{"out" + stdout: want.stdout, "err" + stderr: want.stderr} {
			assert.Contains(t, printed, text, line)
			assert.Equal(t, text == "", len(printed) == 3, "%s: std%s", line, printed)
		}
	}
}

func TestAGeneratorThatPrintedNothingIsBadInput(t *testing.T) {
	inFolder(t, map[string]string{"marked.yaml": marked})
	for _, line := range []string{"apply", "apply --to marked.yaml", "check -", "check marked.yaml --against -"} {
		code, _, stderr := command(line, "\n")
		assert.Equal(t, 2, code, line)
		assert.Contains(t, stderr, "standard input is empty", line)
	}
	assert.Equal(t, marked, content(t, "marked.yaml"))
}

func TestOneErrorLeavesEveryFileUnchanged(t *testing.T) {
	inFolder(t, map[string]string{"a.yaml": declared, "b.yaml": strings.Replace(declared, "\nimage", "\nimg", 1)})
	code, _, stderr := command("apply .", "")
	assert.Equal(t, 2, code)
	assert.Contains(t, stderr, "b.yaml:4: Pod: image matches nothing")
	assert.Equal(t, declared, content(t, "a.yaml"))

	code, _, _ = command("apply a.yaml", "")
	assert.Zero(t, code)
	assert.Contains(t, content(t, "a.yaml"), "$imagepolicy")
}

func TestAnErrorInAFileThatIsReadTwiceIsPrintedOnce(t *testing.T) {
	const invalidDocument = "---\na: 1\n\tb: 2\n"
	inFolder(t, map[string]string{"a.yaml": marked + invalidDocument + invalidDocument})
	for _, line := range []string{"apply a.yaml --previous a.yaml", "check a.yaml --policy ns:app --against -"} {
		code, stdout, stderr := command(line, declared)
		assert.Equal(t, 2, code, line)
		assert.Equal(t, 2, strings.Count(stdout+stderr, "not valid YAML"), "%s must print one error per invalid document:\n%s", line, stderr)
	}
}

func TestRedirectingOverThePreviousFileIsRefused(t *testing.T) {
	inFolder(t, nil)
	redirected, err := os.Create("out.yaml")
	require.NoError(t, err)
	defer redirected.Close()
	var stderr strings.Builder
	assert.Equal(t, 2, run([]string{"apply", "--previous", "."}, strings.NewReader(declared), redirected, &stderr))
	assert.Contains(t, stderr.String(), "use --to out.yaml")
}

func TestMigrateChangesFilesOnlyWithWrite(t *testing.T) {
	inFolder(t, map[string]string{"a.yaml": fluxV1})
	code, printed, _ := command("migrate a.yaml", "")
	assert.Zero(t, code)
	assert.Contains(t, printed, "kind: ImagePolicy")
	assert.Equal(t, fluxV1, content(t, "a.yaml"))
	assert.NoFileExists(t, policiesFile)

	code, _, _ = command("migrate . --write", "")
	assert.Zero(t, code)
	assert.Contains(t, content(t, "a.yaml"), `image: app:1 # {"$imagepolicy": "flux-system:web"}`)
	assert.Contains(t, printed, content(t, "a.yaml"))
	code, _, _ = command("check a.yaml --policies "+policiesFile, "")
	assert.Zero(t, code)
}

func TestTheCommandDoesNotDependOnPulumi(t *testing.T) {
	packages, err := exec.Command("go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	assert.Contains(t, string(packages), "kyaml")
	assert.NotContains(t, string(packages), "pulumi")
}

func TestApplyKeepsAKustomizationInStepWithARename(t *testing.T) {
	const pod = `{"kind": "Pod", "metadata": {"annotations": {"fluxcd.io/markers": {"image": "ns:app"}}}, "image": "app:1"}`
	inFolder(t, map[string]string{"a.json": pod, "kustomization.yaml": "configMapGenerator:\n- files: [a.json]\n"})
	code, _, stderr := command("apply a.json", "")
	assert.Equal(t, 2, code)
	assert.Contains(t, stderr, "kustomization.yaml:2: a.json is used as data here")
	assert.NoFileExists(t, "a.yaml")

	inFolder(t, map[string]string{"a.json": pod, "kustomization.yaml": "resources:\n- a.json # the pod\n"})
	code, _, stderr = command("apply a.json", "")
	assert.Zero(t, code)
	assert.Contains(t, stderr, "wrote kustomization.yaml")
	assert.Equal(t, "resources:\n- a.yaml # the pod\n", content(t, "kustomization.yaml"))
	assert.FileExists(t, "a.yaml")
}
