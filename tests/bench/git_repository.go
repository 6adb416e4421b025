package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"sync/atomic"

	"github.com/fluxfleet/fluxfleet/tests/lab"
)

// Each commit of the large repository replaces one of its files with bytes that do not compress, as encrypted files do not.
const (
	largeCommits   = 20_000
	largeFiles     = 1000
	largeFileBytes = 7200
)

// largeRepository is on the lab's Git server, behind a proxy that counts the bodies of requests and responses.
type largeRepository struct {
	*httptest.Server
	url, gitDir string
	commits     int
	random      *rand.ChaCha8
	// sideBandBytes counts the downloads of Flux and of git, which ask for a side band. otherBytes counts fluxfleet's,
	// and everybody's listings of references.
	sideBandBytes, otherBytes atomic.Int64
}

// newLargeRepository returns an empty repository, which the caller closes.
func newLargeRepository(ctx context.Context, l *lab.Lab) (*largeRepository, error) {
	empty, err := l.Git.NewRepository(ctx, "large", filepath.Join(l.Dir, "large"))
	if err != nil {
		return nil, err
	}
	upstream, err := url.Parse(l.Git.HTTP)
	if err != nil {
		return nil, err
	}
	r := &largeRepository{gitDir: filepath.Join(l.Dir, "git", empty.Path), random: rand.NewChaCha8([32]byte{})}
	forward := httputil.NewSingleHostReverseProxy(upstream)
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		request.Body = io.NopCloser(bytes.NewReader(body))
		count := &r.otherBytes
		if bytes.Contains(body, []byte("side-band")) {
			count = &r.sideBandBytes
		}
		count.Add(int64(len(body)))
		forward.ServeHTTP(countingWriter{w, count}, request)
	}))
	r.url = r.URL + empty.Path
	return r, nil
}

type countingWriter struct {
	http.ResponseWriter
	count *atomic.Int64
}

func (w countingWriter) Write(p []byte) (int, error) {
	w.count.Add(int64(len(p)))
	return w.ResponseWriter.Write(p)
}

// addHistory adds commits that each replace one file.
func (r *largeRepository) addHistory(ctx context.Context, count int) error {
	return r.fastImport(ctx, count, func() (string, []byte) {
		content := make([]byte, largeFileBytes)
		_, _ = r.random.Read(content) // it never fails
		file := r.commits % largeFiles
		return fmt.Sprintf("teams/%d/%d/secret-%d.enc", file%10, file/10%10, file), content
	})
}

// commit adds a commit that writes one file.
func (r *largeRepository) commit(ctx context.Context, path, content string) error {
	return r.fastImport(ctx, 1, func() (string, []byte) { return path, []byte(content) })
}

func (r *largeRepository) fastImport(ctx context.Context, count int, nextFile func() (path string, content []byte)) error {
	var stream bytes.Buffer
	for n := range count {
		fmt.Fprintf(&stream, "commit refs/heads/main\ncommitter bench <bench@example.com> %d +0000\ndata <<END\nChange %d\nEND\n", 1700000000+600*r.commits, r.commits)
		if n == 0 && r.commits > 0 {
			stream.WriteString("from refs/heads/main^0\n")
		}
		path, content := nextFile()
		fmt.Fprintf(&stream, "M 100644 inline %s\ndata %d\n%s\n", path, len(content), content)
		r.commits++
	}
	git := exec.CommandContext(ctx, "git", "--git-dir", r.gitDir, "fast-import", "--quiet")
	git.Stdin = &stream
	_, err := runUnmeasured(git)
	return err
}
