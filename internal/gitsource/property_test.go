package gitsource

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var seeds = flag.Uint64("seeds", 1, "how many random histories to try on each kind of host")

// model is a repository that changes at random, and knows what a full clone of it has.
type model struct {
	*repository
	random *rand.Rand
	// commits are all that ever existed, oldest first. history holds each one's ancestors, and itself.
	commits []string
	history map[string]map[string]bool
	content map[string]map[string]string
	refs    map[string]string
}

func (m *model) anyCommit() string {
	recent := min(len(m.commits), []int{4, 12, 1000}[m.random.IntN(3)])
	return m.commits[len(m.commits)-1-m.random.IntN(recent)]
}

// push adds a commit to a branch. Clocks are wrong, files return to earlier contents, and there is a submodule.
func (m *model) push(branch string, parents ...string) {
	files := map[string]string{}
	history := map[string]bool{}
	stream := fmt.Sprintf("commit %s\nmark :1\ncommitter c <c@example.com> %d +0000\ndata <<E\nChange %d\nE\n",
		branch, 1700000000+len(m.commits)+m.random.IntN(8), len(m.commits))
	for i, parent := range parents {
		stream += fmt.Sprintf("%s %s\n", []string{"from", "merge"}[i], parent)
		maps.Copy(files, m.content[parent])
		maps.Copy(history, m.history[parent])
	}
	files[fmt.Sprintf("dir%d/file%d", m.random.IntN(2), m.random.IntN(3))] = strings.Repeat("the same line\n", 40) + fmt.Sprintln(m.random.IntN(5))
	stream += "deleteall\nM 160000 " + strings.Repeat("a", 40) + " submodule\n"
	for name, content := range files {
		stream += fmt.Sprintf("M 100644 inline %s\ndata %d\n%s\n", name, len(content), content)
	}
	commit := m.git(stream+"\nget-mark :1\n", "fast-import", "--force", "--quiet")
	history[commit] = true
	m.commits = append(m.commits, commit)
	m.history[commit], m.content[commit], m.refs[branch] = history, files, commit
}

// anyReachable returns a commit that the server certainly still has.
func (m *model) anyReachable() string {
	for {
		if commit := m.anyCommit(); m.has(commit) {
			return commit
		}
	}
}

func (m *model) has(commit string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(m.refs)), func(tip string) bool { return m.history[tip][commit] })
}

func (m *model) change() {
	const main = "refs/heads/main"
	other := []string{"refs/heads/a", "refs/heads/b", "refs/heads/c", "refs/tags/v1"}[m.random.IntN(4)]
	switch n := m.random.IntN(20); {
	case n < 7:
		m.push(main, m.refs[main])
	case n < 12: // a pull request from an older commit is merged
		m.push("refs/heads/a", m.anyReachable())
		m.push(main, m.refs[main], m.refs["refs/heads/a"])
	case n < 13: // a force push
		m.push(main, m.anyReachable())
	case n < 16:
		m.push(other, m.anyReachable())
	case n < 17:
		m.refs["refs/tags/v1"] = m.anyReachable()
		m.git("", "tag", "--force", "--message", "Release", "v1", m.refs["refs/tags/v1"])
	case n < 19:
		m.git("", "update-ref", "-d", other)
		delete(m.refs, other)
	default:
		m.git("", "reflog", "expire", "--expire=now", "--all")
		m.git("", "repack", "-adbq")
		m.git("", "prune")
	}
}

func (m *model) damageCache() {
	path := m.cacheFile()
	content, _ := os.ReadFile(path)
	switch {
	case len(content) == 0:
	case m.random.IntN(3) == 0:
		require.NoError(m.t, os.RemoveAll(filepath.Dir(path)))
	case m.random.IntN(2) == 0:
		require.NoError(m.t, os.Truncate(path, m.random.Int64N(int64(len(content)))))
	default:
		content[m.random.IntN(len(content))] ^= 1
		require.NoError(m.t, os.WriteFile(path, content, 0o600))
	}
}

func (m *model) ask(clone *Clone) {
	t, a, b := m.t, m.anyCommit(), m.anyCommit()
	switch m.random.IntN(4) {
	case 0:
		m.requireFound(clone.Prefetch(t.Context(), a, b), m.has(a))
		files, err := m.files(clone, a)
		m.requireFound(err, m.has(a))
		if err == nil {
			require.Equal(t, m.content[a], files)
		}
	case 1:
		isAncestor, err := clone.IsAncestor(t.Context(), a, b)
		m.requireFound(err, m.has(b) || !m.has(a))
		require.Equal(t, m.has(b) && m.history[b][a], isAncestor)
	case 2:
		_, count, err := clone.Range(t.Context(), a, b, 5)
		m.requireFound(err, m.has(a) && m.has(b))
		onlyB := maps.Clone(m.history[b])
		maps.DeleteFunc(onlyB, func(commit string, _ bool) bool { return m.history[a][commit] })
		if err == nil {
			require.Len(t, onlyB, count)
		}
	default:
		want := ""
		for _, name := range []string{"c", "b", "a", "main"} {
			if m.history[m.refs["refs/heads/"+name]][a] {
				want = name
			}
		}
		branch, err := clone.BranchOf(t.Context(), a, "main")
		require.NoError(t, err)
		require.Equal(t, want, branch)
	}
}

func (m *model) requireFound(err error, isThere bool) {
	m.t.Helper()
	if isThere {
		require.NoError(m.t, err)
	} else {
		require.ErrorIs(m.t, err, ErrNoCommit)
	}
}

func TestEveryAnswerIsThatOfAFullClone(t *testing.T) {
	for name, configure := range hosts {
		for seed := range *seeds {
			t.Run(fmt.Sprint(name, " ", seed), func(t *testing.T) {
				m := &model{
					repository: newRepository(t), random: rand.New(rand.NewPCG(seed, uint64(len(name)))),
					history: map[string]map[string]bool{}, content: map[string]map[string]string{}, refs: map[string]string{},
				}
				configure(m.repository)
				m.push("refs/heads/main")
				for range 15 {
					m.change()
				}
				for range 25 {
					m.change()
					if m.random.IntN(3) == 0 {
						m.damageCache()
					}
					clone := m.cloned()
					for range 3 {
						m.ask(clone)
					}
				}
			})
		}
	}
}
