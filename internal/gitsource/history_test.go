package gitsource

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// importGraph creates a random history with several roots and many merges, and a branch at each commit. Several
// commits share each second, as after a rebase.
func (r *repository) importGraph(size int) (commits []string) {
	random := rand.New(rand.NewPCG(1, 2))
	var stream strings.Builder
	for n := 1; n <= size; n++ {
		message := fmt.Sprintf("Change %d\nin two lines\n\nThe body.\n", n)
		fmt.Fprintf(&stream, "commit refs/heads/b%03d\nmark :%d\nauthor team-%d <team@example.com> 1600000000 +0000\n", n, n, n%3)
		fmt.Fprintf(&stream, "committer merger <merger@example.com> %d +0200\ndata %d\n%s", 1700000000+n/4, len(message), message)
		if n > 2 {
			fmt.Fprintf(&stream, "from :%d\n", max(1, n-1-random.IntN(4)))
		}
		if n > 2 && random.IntN(3) == 0 {
			fmt.Fprintf(&stream, "merge :%d\n", 1+random.IntN(n-1))
		}
	}
	r.git(stream.String(), "fast-import")
	return strings.Fields(r.git("", "for-each-ref", "--format=%(objectname)"))
}

func TestARangeIsWhatGitLists(t *testing.T) {
	const limit = 10
	r := newRepository(t)
	commits := r.importGraph(90)
	clone := r.cloned()

	random := rand.New(rand.NewPCG(3, 4))
	for range 60 {
		from, to := commits[random.IntN(len(commits))], commits[random.IntN(len(commits))]
		newest, count, err := clone.Range(t.Context(), from, to, limit)
		require.NoError(t, err)
		var listed []string
		for _, c := range newest {
			listed = append(listed, fmt.Sprintf("%s|%s|%s|%d", c.Hash, c.Subject, c.Author, c.Time.Unix()))
		}
		assert.Equal(t, r.git("", "rev-list", "--count", from+".."+to), fmt.Sprint(count))
		assert.Equal(t, r.git("", "log", fmt.Sprint("-", limit), "--format=%H|%s|%an|%ct", from+".."+to), strings.Join(listed, "\n"))
	}
}

func TestAHistoryNeedsNoFilesFromAHostThatCanLeaveThemOut(t *testing.T) {
	r := newRepository(t)
	tip := r.commit(map[string][]byte{"file": []byte("content")})
	r.git("", "config", "uploadpack.allowFilter", "true")
	blob := r.git("", "rev-parse", "HEAD:file")
	require.NoError(t, os.Remove(filepath.Join(r.dir, ".git", "objects", blob[:2], blob[2:]))) // so the host cannot send it

	commit, err := r.cloned().Commit(t.Context(), tip)
	require.NoError(t, err)
	assert.Equal(t, "Change", commit.Subject)
}

func TestAFailedDownloadIsNotTakenForAMissingCommit(t *testing.T) {
	r := newRepository(t)
	commits := r.importLine(5)
	lost := commits[4]
	r.git("", "reset", "--hard", commits[2])
	tip := r.commit(map[string][]byte{"file": []byte("content")})
	require.ErrorIs(t, r.cloned().Require(t.Context(), lost), ErrNoCommit) // the cache now knows that

	r.isOverloaded = true
	unknown := strings.Repeat("1", 40)
	_, err := r.cloned().IsAncestor(t.Context(), unknown, lost)
	assert.ErrorContains(t, err, "503")
	_, err = r.cloned().IsAncestor(t.Context(), unknown, tip)
	assert.ErrorContains(t, err, "503")
}

func TestACommitThatCannotBeReadIsNotTakenForAMissingOne(t *testing.T) {
	r := newRepository(t)
	r.Uncached = true
	tip := r.commit(map[string][]byte{"file": []byte("content")})
	clone := r.cloned()
	require.NoError(t, clone.Prefetch(t.Context(), tip, ""))
	require.NoError(t, clone.store.downloads[0].Truncate(0)) // as if the disk had failed

	_, describeErr := clone.Commit(t.Context(), tip)
	checkoutErr := clone.Checkout(t.Context(), tip, t.TempDir())
	for _, err := range []error{describeErr, checkoutErr} {
		assert.ErrorContains(t, err, "reading commit")
		assert.NotErrorIs(t, err, ErrNoCommit)
	}
}
