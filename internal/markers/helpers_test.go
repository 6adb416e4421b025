package markers

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/fluxfleet/fluxfleet/tests/oracle"
)

const appMarker = `# {"$imagepolicy": "ns:app"}`

// selectedImages holds the images that the policies select when a test runs the stand-in for Flux.
var selectedImages = oracle.Policies{
	"ns:app":  {Name: "acme/app", Tag: "2.0.0"},
	"ns:side": {Name: "acme/side", Tag: "0362525", Digest: "sha256:abc"},
}

type files = map[string]string

// pod returns a Pod manifest with the given markers annotation, followed by the rest of its text.
func pod(markers, rest string) string {
	return "kind: Pod\nmetadata:\n  name: web\n  annotations:\n    fluxcd.io/markers: '" + markers + "'\n" + rest
}

func stream(t testing.TB, text string) []File {
	t.Helper()
	f, err := ReadStream("in", strings.NewReader(text))
	require.NoError(t, err)
	return []File{f}
}

func filter(t testing.TB, text string, previous ...File) string {
	t.Helper()
	result, err := Apply(stream(t, text), previous)
	require.NoError(t, err)
	return result.Files[0].Text
}

func folder(t testing.TB, content files) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range content {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	return dir
}

func readAll(t testing.TB, paths ...string) []File {
	t.Helper()
	read, err := Read(paths...)
	require.NoError(t, err)
	return read
}

func contentOf(t testing.TB, dir string) files {
	t.Helper()
	content := files{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := os.ReadFile(filepath.Join(dir, name))
		content[name] = string(text)
		return err
	}))
	return content
}

// afterFlux returns a file's text after the stand-in for Flux has updated it.
func afterFlux(t testing.TB, text string) string {
	t.Helper()
	dir := folder(t, files{"a.yaml": text})
	require.NoError(t, oracle.Update(dir, selectedImages))
	content := contentOf(t, dir)
	require.Len(t, content, 1, "Flux wrote to another file")
	return content["a.yaml"]
}

// asJSON returns each document as a cluster would get it, read by Kubernetes's own library.
func asJSON(t require.TestingT, text string) (documents []string) {
	for document := range strings.SplitSeq("\n"+strings.ReplaceAll(strings.TrimPrefix(text, utf8BOM), "\r\n", "\n"), "\n---") {
		data, err := yaml.YAMLToJSON([]byte(document + "\n"))
		require.NoError(t, err, text)
		if string(data) != "null" {
			documents = append(documents, string(data))
		}
	}
	return documents
}

// samples returns a copy of a folder of third-party sample files.
func samples(t *testing.T, name string) string {
	t.Helper()
	data := os.Getenv("FLUXFLEET_CONFORMANCE_DIR")
	if data == "" {
		t.Skip("FLUXFLEET_CONFORMANCE_DIR does not name the folder with the sample files")
	}
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join(data, "markers", name))))
	return dir
}
