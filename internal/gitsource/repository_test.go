package gitsource

import (
	"bytes"
	"io"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/internal/scratch"
)

// repository is served on loopback by the real git program. The test has an empty cache.
type repository struct {
	Remote
	t        *testing.T
	dir      string
	cacheDir string

	// lacks are capabilities that the server hides. With onlyTips, it refuses commits that no reference points at.
	lacks    []string
	onlyTips bool
	// rejectsHaves makes it fail every request that is not that of a new clone.
	rejectsHaves bool
	// isOverloaded makes it fail every download.
	isOverloaded bool
	// downloads counts the requests for packfiles, and sent the bytes of their answers.
	downloads, sent atomic.Int64
}

func newRepository(t *testing.T) *repository {
	program, err := exec.LookPath("git")
	require.NoError(t, err)
	r := &repository{t: t, dir: t.TempDir(), cacheDir: t.TempDir()}
	t.Setenv(scratch.CacheVariable, r.cacheDir)
	t.Setenv(scratch.KeyVariable, "only for this test")
	r.git("", "init", "--initial-branch=main")
	backend := &cgi.Handler{
		Path: program, Args: []string{"http-backend"}, Stderr: io.Discard,
		Env: []string{"GIT_PROJECT_ROOT=" + r.dir, "GIT_HTTP_EXPORT_ALL=1"},
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) { r.serve(backend, w, request) }))
	t.Cleanup(server.Close)
	r.URL = server.URL + "/.git"
	return r
}

var wantLine = regexp.MustCompile(`want ([0-9a-f]{40})`)

func (r *repository) serve(backend http.Handler, w http.ResponseWriter, request *http.Request) {
	if request.Method == http.MethodGet {
		recorder := httptest.NewRecorder()
		backend.ServeHTTP(recorder, request)
		listing := recorder.Body.String()
		for _, name := range r.lacks {
			listing = strings.Replace(listing, " "+name+" ", " "+strings.Repeat("x", len(name))+" ", 1)
		}
		_, _ = io.WriteString(w, listing)
		return
	}
	r.downloads.Add(1)
	if r.isOverloaded {
		http.Error(w, "overloaded", http.StatusServiceUnavailable)
		return
	}
	body, _ := io.ReadAll(request.Body)
	request.Body = io.NopCloser(bytes.NewReader(body))
	if r.rejectsHaves && bytes.Contains(body, []byte("have ")) {
		http.Error(w, "not supported", http.StatusInternalServerError)
		return
	}
	if r.onlyTips {
		tips := r.git("", "for-each-ref")
		for _, want := range wantLine.FindAllStringSubmatch(string(body), -1) {
			if !strings.Contains(tips, want[1]) {
				http.Error(w, "not our ref", http.StatusBadRequest)
				return
			}
		}
	}
	backend.ServeHTTP(countingWriter{w, &r.sent}, request)
}

type countingWriter struct {
	http.ResponseWriter
	count *atomic.Int64
}

func (w countingWriter) Write(p []byte) (int, error) {
	w.count.Add(int64(len(p)))
	return w.ResponseWriter.Write(p)
}

func (r *repository) git(input string, args ...string) string {
	r.t.Helper()
	settings := []string{"-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgSign=false", "-c", "tag.gpgSign=false", "-c", "core.compression=1"}
	git := exec.CommandContext(r.t.Context(), "git", append(settings, args...)...)
	git.Dir, git.Stdin = r.dir, strings.NewReader(input)
	printed, err := git.Output()
	require.NoError(r.t, err, "git %v", args)
	return strings.TrimSpace(string(printed))
}

func (r *repository) commit(files map[string][]byte) string {
	for name, content := range files {
		require.NoError(r.t, os.MkdirAll(filepath.Dir(filepath.Join(r.dir, name)), 0o700))
		require.NoError(r.t, os.WriteFile(filepath.Join(r.dir, name), content, 0o600))
	}
	r.git("", "add", "--all")
	r.git("", "commit", "--message", "Change")
	return r.git("", "rev-parse", "HEAD")
}

// cloned lists the references, as each command does, and returns a clone of all branches and tags.
func (r *repository) cloned() *Clone {
	refs, err := r.Refs(r.t.Context())
	require.NoError(r.t, err)
	clone := r.Clone(refs, refs.Tips(""))
	r.t.Cleanup(clone.Close)
	return clone
}

// files checks a commit out, and returns the content of each file.
func (r *repository) files(clone *Clone, commit string) (map[string]string, error) {
	dir := r.t.TempDir()
	if err := clone.Checkout(r.t.Context(), commit, dir); err != nil {
		return nil, err
	}
	files := map[string]string{}
	err := filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		files[path[len(dir)+1:]] = string(content)
		return err
	})
	return files, err
}

// cacheFile returns the path of the repository's entry in the cache, or "".
func (r *repository) cacheFile() string {
	paths, err := filepath.Glob(filepath.Join(r.cacheDir, "git", strings.Repeat("?", 64)))
	require.NoError(r.t, err)
	return strings.Join(paths, " ")
}

// hosts are the ways in which servers differ.
var hosts = map[string]func(*repository){
	"plain":         func(*repository) {},
	"rejects haves": func(r *repository) { r.rejectsHaves = true },
	"only tips":     func(r *repository) { r.onlyTips = true },
	"filters and serves any commit": func(r *repository) {
		r.git("", "config", "uploadpack.allowFilter", "true")
		r.git("", "config", "uploadpack.allowAnySHA1InWant", "true")
	},
	"minimal": func(r *repository) {
		r.onlyTips = true
		r.lacks = []string{"shallow", "thin-pack", "ofs-delta"}
	},
}
