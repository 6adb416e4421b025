package gitsource

import (
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// commitRepeated commits one file, in folders of ten entries that are nested some levels deep.
func (r *repository) commitRepeated(content string, levels int) string {
	kind, hash := "100644 blob", r.git(content, "hash-object", "-w", "--stdin")
	for range levels {
		var listing strings.Builder
		for i := range 10 {
			fmt.Fprintf(&listing, "%s %s\t%d\n", kind, hash, i)
		}
		kind, hash = "040000 tree", r.git(listing.String(), "mktree")
	}
	commit := r.git("Repeat", "commit-tree", hash)
	r.git("", "update-ref", "refs/heads/main", commit)
	return commit
}

func randomText(random *rand.Rand, size int) []byte {
	text := make([]byte, size)
	for i := range text {
		text[i] = "abcdefghijklmno\n"[random.IntN(16)]
	}
	return text
}

// shuffle swaps the two parts of a text and inserts a few bytes, so that the delta between the versions copies
// backwards.
func shuffle(random *rand.Rand, text []byte) []byte {
	cut := random.IntN(len(text))
	return slices.Concat(text[cut:], randomText(random, 20), text[:cut])
}

func assertFile(t *testing.T, want []byte, path string) {
	t.Helper()
	got, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, sha256.Sum256(want), sha256.Sum256(got), path)
}

func TestEveryCommitIsCheckedOutAsItWasCommitted(t *testing.T) {
	r, random := newRepository(t), rand.New(rand.NewPCG(1, 2))
	require.NoError(t, os.Symlink("apps/small.yaml", filepath.Join(r.dir, "link")))
	small, large := randomText(random, 200_000), slices.Repeat(randomText(random, 4096), maxInMemoryBytes/4096)
	commits := map[string]map[string][]byte{}
	var first, tip string
	for i := range 6 {
		small = shuffle(random, small)
		if i%2 == 0 {
			large = shuffle(random, large)
		}
		files := map[string][]byte{"apps/small.yaml": small, "charts/large.tgz": large, "empty": {}}
		tip = r.commit(files)
		commits[tip] = files
		if i == 0 {
			first = tip
		}
	}

	clone := r.cloned()
	for commit, files := range commits {
		dir := t.TempDir()
		require.NoError(t, clone.Checkout(t.Context(), commit, dir))
		for name, content := range files {
			assertFile(t, content, filepath.Join(dir, name))
		}
		assertFile(t, files["apps/small.yaml"], filepath.Join(dir, "link"))
	}
	isAncestor, err := clone.IsAncestor(t.Context(), first, tip)
	require.NoError(t, err)
	assert.True(t, isAncestor)
	assert.ErrorIs(t, clone.Checkout(t.Context(), strings.Repeat("a", 40), t.TempDir()), ErrNoCommit)
}

func TestALargeFileAndItsEarlierVersionAreStreamed(t *testing.T) {
	const size = 24 << 20
	r, random := newRepository(t), rand.New(rand.NewPCG(3, 4))
	earlier := slices.Repeat(randomText(random, 4096), size/4096)
	later := shuffle(random, earlier)
	versions := [][]byte{earlier, later}
	commits := []string{r.commit(map[string][]byte{"dump": earlier}), r.commit(map[string][]byte{"dump": later})}
	dirs := []string{t.TempDir(), t.TempDir()}

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	clone := r.cloned()
	for i, commit := range commits {
		require.NoError(t, clone.Checkout(t.Context(), commit, dirs[i]))
	}
	runtime.ReadMemStats(&after)

	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(size/2), "bytes allocated")
	for i, content := range versions {
		assertFile(t, content, filepath.Join(dirs[i], "dump"))
	}
}

func TestACommitThatRepeatsOneFileIsRefusedBeforeAnythingIsWritten(t *testing.T) {
	for name, c := range map[string]struct {
		content string
		levels  int
	}{
		"a billion empty files":    {"", 9},
		"a thousand files of 3 MB": {strings.Repeat("x", 3<<20), 3},
	} {
		t.Run(name, func(t *testing.T) {
			r, dir := newRepository(t), t.TempDir()
			commit := r.commitRepeated(c.content, c.levels)
			err := r.cloned().Checkout(t.Context(), commit, dir)
			assert.ErrorIs(t, err, ErrTooLarge)
			assert.ErrorContains(t, err, "500000 files and folders or 2048 MiB; keep the manifests in a smaller repository")
			written, err := os.ReadDir(dir)
			require.NoError(t, err)
			assert.Empty(t, written)
		})
	}
}

func TestADownloadStopsAtItsLimit(t *testing.T) {
	require.NoError(t, copyDownload(io.Discard, strings.NewReader(strings.Repeat("x", 1<<20)), 1<<20))
	endless := rand.NewChaCha8([32]byte{})
	err := copyDownload(io.Discard, endless, 1<<20)
	assert.ErrorIs(t, err, ErrTooLarge)
	assert.ErrorContains(t, err, "limit of 1 MiB")
}

func indexed(t *testing.T, data string) (*store, error) {
	file, err := os.Create(filepath.Join(t.TempDir(), "pack"))
	require.NoError(t, err)
	_, err = file.WriteString(data)
	require.NoError(t, err)
	defer file.Close()
	s := newStore()
	t.Cleanup(s.close)
	return s, s.addPack(t.Context(), file, request{})
}

// A host that lacks the capability ofs-delta names each base by its hash.
func TestAPackWithBasesByHashIsReadWholeOrNotAtAll(t *testing.T) {
	r, random := newRepository(t), rand.New(rand.NewPCG(5, 6))
	text := randomText(random, 2000)
	for range 5 {
		text = shuffle(random, text)
		r.commit(map[string][]byte{"app.yaml": text})
	}
	base := filepath.Join(t.TempDir(), "objects")
	data, err := os.ReadFile(base + "-" + r.git("HEAD\n", "pack-objects", "--revs", base) + ".pack")
	require.NoError(t, err)

	p, err := indexed(t, string(data))
	require.NoError(t, err)
	var hashes []string
	for hash := range p.objects {
		hashes = append(hashes, hash.String())
	}
	assert.ElementsMatch(t, strings.Fields(r.git("", "rev-list", "--objects", "--no-object-names", "HEAD")), hashes)

	for range 50 {
		at := random.IntN(len(data))
		_, err := indexed(t, string(data[:at]))
		assert.Error(t, err, "cut at %d", at)
		damaged := slices.Clone(data)
		damaged[at] ^= 0x55
		_, err = indexed(t, string(damaged))
		assert.Error(t, err, "changed at %d", at)
	}
}

func TestAPackWhoseHeadersExceedTheLimitsIsRefused(t *testing.T) {
	const header = "PACK\x00\x00\x00\x02"
	_, err := indexed(t, header+"\xff\x00\x00\x00")
	assert.ErrorContains(t, err, "limit of 5000000 Git objects")
	_, err = indexed(t, header+"\x00\x00\x00\x01"+"\xb0\x80\x80\x80\x80\x01") // a file of 4 GiB
	assert.ErrorContains(t, err, "a file in its history is over the limit of 2048 MiB")
}
