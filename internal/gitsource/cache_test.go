package gitsource

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/internal/scratch"
)

// commitBytes is about what one commit of importLine adds to a download.
const commitBytes = 5000

// importLine makes a linear history in which each commit replaces one of ten files. It returns the commits, oldest first.
func (r *repository) importLine(size int) []string {
	random := rand.NewChaCha8([32]byte{})
	var stream strings.Builder
	content := make([]byte, commitBytes-300)
	for n := range size {
		_, _ = random.Read(content)
		fmt.Fprintf(&stream, "commit refs/heads/main\ncommitter c <c@example.com> %d +0000\ndata 0\n", 1700000000+n)
		fmt.Fprintf(&stream, "M 100644 inline file%d\ndata %d\n%s\n", n%10, len(content), content)
	}
	r.git(stream.String(), "fast-import")
	r.git("", "reset", "--hard")
	return strings.Fields(r.git("", "rev-list", "--reverse", "main"))
}

// plan reads what a plan does, and returns the bytes that it downloaded.
func (r *repository) plan(running, next string) int64 {
	r.t.Helper()
	before := r.sent.Load()
	clone := r.cloned()
	for _, commit := range []string{next, running} {
		require.NoError(r.t, clone.Checkout(r.t.Context(), commit, r.t.TempDir()))
	}
	for _, pair := range [][2]string{{running, next}, {next, running}} {
		_, _, err := clone.Range(r.t.Context(), pair[0], pair[1], 20)
		require.NoError(r.t, err)
	}
	return r.sent.Load() - before
}

func TestOnlyWhatIsNewIsDownloaded(t *testing.T) {
	// When cold, ten files and the five commits since the running one.
	for name, coldCommits := range map[string]int64{"plain": 15, "filters and serves any commit": 15, "only tips": 20} {
		t.Run(name, func(t *testing.T) {
			r := newRepository(t)
			hosts[name](r)
			commits := r.importLine(200)
			running, tip := commits[194], commits[199]
			assert.Less(t, r.plan(running, tip), coldCommits*commitBytes)
			assert.Zero(t, r.plan(running, tip))

			content, err := os.ReadFile(filepath.Join(r.dir, "file3"))
			require.NoError(t, err)
			next := r.commit(map[string][]byte{"file3": append(content, "one line\n"...)})
			assert.Less(t, r.plan(running, next), int64(1000))
		})
	}
}

func TestAColdPlanTakesOneSnapshotAndOneRange(t *testing.T) {
	r := newRepository(t)
	commits := r.importLine(30)
	require.NoError(t, r.cloned().Prefetch(t.Context(), commits[29], commits[24]))
	assert.Zero(t, r.plan(commits[24], commits[29]))
	assert.EqualValues(t, 2, r.downloads.Load())
	assert.Less(t, r.sent.Load(), int64(15*commitBytes))
}

func TestAMergeOfAnOldBranchDownloadsNothingOlderThanItsFork(t *testing.T) {
	r := newRepository(t)
	commits := r.importLine(200)
	running := commits[199]
	r.plan(running, running)
	r.git("", "checkout", "-b", "feature", commits[190])
	r.commit(map[string][]byte{"feature": []byte("new")})
	r.git("", "checkout", "main")
	r.git("", "merge", "--no-edit", "feature")
	merge := r.git("", "rev-parse", "HEAD")

	assert.Less(t, r.plan(running, merge), int64(12*commitBytes))
	assert.Zero(t, r.plan(running, merge))
}

func TestACachedCommitIsRefusedOnceNoReferenceLeadsToIt(t *testing.T) {
	r := newRepository(t)
	commits := r.importLine(50)
	lost := commits[49]
	r.plan(commits[48], lost)
	r.git("", "tag", "v1")
	r.git("", "reset", "--hard", commits[40])
	require.NoError(t, r.cloned().Require(t.Context(), lost))

	r.git("", "config", "transfer.hideRefs", "refs/tags") // as for another team's credentials
	assert.ErrorIs(t, r.cloned().Checkout(t.Context(), lost, t.TempDir()), ErrNoCommit)
	before := r.downloads.Load()
	_, err := r.cloned().Commit(t.Context(), lost)
	assert.ErrorIs(t, err, ErrNoCommit)
	assert.Equal(t, before, r.downloads.Load(), "the answer is remembered")
}

func TestACommitIsFoundAfterItsBranchMovedOn(t *testing.T) {
	for name, configure := range hosts {
		t.Run(name, func(t *testing.T) {
			r := newRepository(t)
			configure(r)
			commits := r.importLine(20)
			clone := r.cloned()
			later := r.commit(map[string][]byte{"later": nil})
			_, count, err := clone.Range(t.Context(), commits[10], commits[19], 0)
			require.NoError(t, err)
			assert.Equal(t, 9, count)
			files, err := r.files(clone, commits[19])
			require.NoError(t, err)
			assert.Len(t, files, 10)
			assert.ErrorIs(t, clone.Require(t.Context(), later), ErrNoCommit)
		})
	}
}

func TestADamagedCacheIsReplaced(t *testing.T) {
	r := newRepository(t)
	r.importLine(10)
	require.NoError(t, os.Symlink("file0", filepath.Join(r.dir, "a-link")))
	tip := r.commit(nil)
	want, err := r.files(r.cloned(), tip)
	require.NoError(t, err)
	content, err := os.ReadFile(r.cacheFile())
	require.NoError(t, err)
	content[len(content)-100] ^= 1 // in a file, so the checkout has begun
	require.NoError(t, os.WriteFile(r.cacheFile(), content, 0o600))

	got, err := r.files(r.cloned(), tip)
	require.NoError(t, err)
	assert.Equal(t, want, got)
	assert.EqualValues(t, 2, r.downloads.Load())
	assert.Zero(t, r.plan(tip, tip))
}

func TestTheCacheRevealsNeitherCredentialsNorContent(t *testing.T) {
	r := newRepository(t)
	r.git("", "config", "pack.compression", "0") // so that the packfile has the plain text
	r.Username, r.Password = "the-user", "the-password"
	tip := r.commit(map[string][]byte{"secret.yaml": []byte("the-plain-secret")})
	r.plan(tip, tip)
	content, err := os.ReadFile(r.cacheFile())
	require.NoError(t, err)
	for _, text := range []string{r.Username, r.Password, r.URL, "the-plain-secret", "PACK"} {
		assert.False(t, bytes.Contains(content, []byte(text)), text)
	}

	r.Password = "a new token"
	assert.Zero(t, r.plan(tip, tip))
	r.Account = "another"
	assert.NotZero(t, r.plan(tip, tip))
	t.Setenv(scratch.KeyVariable, "another user's")
	assert.NotZero(t, r.plan(tip, tip))
}

func TestACloneWorksWithoutTheCache(t *testing.T) {
	r := newRepository(t)
	commits := r.importLine(20)
	r.Uncached = true
	r.plan(commits[15], commits[19])
	assert.Empty(t, r.cacheFile())

	r.Uncached = false
	t.Setenv(scratch.CacheVariable, os.DevNull)
	assert.Equal(t, r.plan(commits[15], commits[19]), r.plan(commits[15], commits[19]))
}

func TestConcurrentClonesFillOneCache(t *testing.T) {
	r := newRepository(t)
	commits := r.importLine(20)
	var clones sync.WaitGroup
	for n := range 4 {
		clones.Go(func() { r.plan(commits[4*n], commits[19]) })
	}
	clones.Wait()
	for n := range 4 {
		assert.Zero(t, r.plan(commits[4*n], commits[19]))
	}
}

func TestAFileThatChangesInEveryDownloadStaysQuickToRead(t *testing.T) {
	r, random := newRepository(t), rand.New(rand.NewPCG(7, 8))
	text := randomText(random, 20_000)
	var tip string
	for range maxChainedPacks + 3 {
		text = shuffle(random, text)
		tip = r.commit(map[string][]byte{"app.yaml": text})
		require.NoError(t, r.cloned().Prefetch(t.Context(), tip, ""))
	}
	assert.Less(t, r.sent.Load(), int64(2*len(text)))
	clone := r.cloned()
	files, err := r.files(clone, tip)
	require.NoError(t, err)
	assert.Equal(t, string(text), files["app.yaml"])
	for _, o := range clone.store.objects {
		assert.LessOrEqual(t, o.chainedPacks(), maxChainedPacks)
	}
}

func TestAHostWithAShallowRepositoryServesWhatItHas(t *testing.T) {
	r := newRepository(t)
	commits := r.importLine(20)
	require.NoError(t, os.WriteFile(filepath.Join(r.dir, ".git", "shallow"), []byte(commits[15]+"\n"), 0o600))
	clone := r.cloned()
	require.NoError(t, clone.Checkout(t.Context(), commits[16], t.TempDir()))
	assert.ErrorIs(t, clone.Require(t.Context(), commits[14]), ErrNoCommit)
	_, _, err := clone.Range(t.Context(), commits[16], commits[19], 0)
	assert.ErrorContains(t, err, "serve the repository with its whole history")
}
