package gitsource

import (
	"errors"
	"slices"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
)

type commitSet map[plumbing.Hash]bool

// add reports whether a commit is new to the set.
func (s commitSet) add(commit plumbing.Hash) bool {
	isNew := !s[commit]
	s[commit] = true
	return isNew
}

// graph walks the commits in a store, and downloads nothing. Their history has gaps: a parent may be missing.
type graph struct {
	store *store
	// roots are the commits whose parents the host lacks, so that a clone would not have them either.
	roots []plumbing.Hash
	nodes map[plumbing.Hash]*node
	// err is the first failure to read a commit. Once it is set, the result of a walk means nothing.
	err error
}

type node struct {
	parents []plumbing.Hash
	time    time.Time
}

func newGraph(s *store, roots []plumbing.Hash) *graph {
	return &graph{store: s, roots: roots, nodes: map[plumbing.Hash]*node{}}
}

// node returns a commit, or nil if the store lacks it. Any other object, which a tag may point at, has no parents.
func (g *graph) node(hash plumbing.Hash) *node {
	if n := g.nodes[hash]; n != nil || g.store.objects[hash] == nil {
		return n
	}
	n := new(node)
	g.nodes[hash] = n
	commit, err := g.store.commit(hash)
	switch {
	case err == nil:
		n.time = commit.Committer.When
		if !slices.Contains(g.roots, hash) {
			n.parents = commit.ParentHashes
		}
	case g.err == nil && !errors.Is(err, ErrNoCommit):
		g.err = err
	}
	return n
}

func (g *graph) parents(commit plumbing.Hash) []plumbing.Hash {
	if n := g.node(commit); n != nil {
		return n.parents
	}
	return nil
}

// search adds some commits and their known ancestors to seen, whether the store has them or not. It stops, and returns true,
// when it meets the goal. It does not pass through what has been seen.
func (g *graph) search(seen commitSet, goal plumbing.Hash, from ...plumbing.Hash) bool {
	for pending := slices.Clone(from); len(pending) > 0; pending = pending[1:] {
		commit := pending[0]
		if commit == goal {
			return true
		}
		if seen.add(commit) {
			pending = append(pending, g.parents(commit)...)
			pending = append(pending, g.store.ancestors[commit]...)
		}
	}
	return false
}

// knownHistory returns some commits, and all that are known to be their ancestors.
func (g *graph) knownHistory(of ...plumbing.Hash) commitSet {
	history := commitSet{}
	g.search(history, plumbing.ZeroHash, of...)
	return history
}

// firstKnownToContain returns the index of the first tip that is known to have a commit in its history, or -1.
func (g *graph) firstKnownToContain(commit plumbing.Hash, tips []plumbing.Hash) int {
	searched := commitSet{}
	return slices.IndexFunc(tips, func(tip plumbing.Hash) bool { return g.search(searched, commit, tip) })
}

// since walks from some tips down to the known history of base. It returns the commits on the way, and the missing ones at
// which it had to stop.
func (g *graph) since(base plumbing.Hash, tips []plumbing.Hash) (present commitSet, missing []plumbing.Hash) {
	present = commitSet{}
	seen := g.knownHistory(base)
	for pending := slices.Clone(tips); len(pending) > 0; pending = pending[1:] {
		commit := pending[0]
		switch {
		case !seen.add(commit):
		case g.node(commit) == nil:
			missing = append(missing, commit)
		default:
			present.add(commit)
			pending = append(pending, g.parents(commit)...)
		}
	}
	return present, missing
}

// depth returns the depth of a shallow clone of tip that just includes a commit. It is zero if a gap is in the way.
func (g *graph) depth(commit, tip plumbing.Hash) int {
	seen := commitSet{}
	for depth, level := 1, []plumbing.Hash{tip}; len(level) > 0; depth++ {
		if slices.Contains(level, commit) {
			return depth
		}
		var next []plumbing.Hash
		for _, c := range level {
			if seen.add(c) {
				next = append(next, g.parents(c)...)
			}
		}
		level = next
	}
	return 0
}

// headsApartFrom returns the newest commits of the store that are not known to descend from any of some missing ones, and
// that have no child among such commits.
func (g *graph) headsApartFrom(missing []plumbing.Hash, limit int) (heads []plumbing.Hash) {
	children := map[plumbing.Hash][]plumbing.Hash{}
	for _, commit := range g.store.commits {
		for _, ancestor := range slices.Concat(g.parents(commit), g.store.ancestors[commit]) {
			children[ancestor] = append(children[ancestor], commit)
		}
	}
	descendants := commitSet{}
	for pending := slices.Clone(missing); len(pending) > 0; pending = pending[1:] {
		if descendants.add(pending[0]) {
			pending = append(pending, children[pending[0]]...)
		}
	}
	isApart := func(commit plumbing.Hash) bool { return !descendants[commit] }
	for _, commit := range slices.Backward(g.store.commits) {
		if len(heads) < limit && isApart(commit) && !slices.ContainsFunc(children[commit], isApart) {
			heads = append(heads, commit)
		}
	}
	return heads
}

// newestFirst returns at most limit commits of a set, in the order of `git rev-list`. Times alone cannot order them, because
// a rebase gives many the same one. So it walks down from the set's tip.
func (g *graph) newestFirst(commits commitSet, tip plumbing.Hash, limit int) (newest []plumbing.Hash) {
	var queue []plumbing.Hash
	queued := commitSet{}
	enqueue := func(candidates ...plumbing.Hash) {
		for _, commit := range candidates {
			if commits[commit] && queued.add(commit) {
				queue = append(queue, commit)
			}
		}
		slices.SortStableFunc(queue, func(a, b plumbing.Hash) int { return g.node(b).time.Compare(g.node(a).time) })
	}
	enqueue(tip)
	for len(queue) > 0 && len(newest) < limit {
		next := queue[0]
		queue = queue[1:]
		newest = append(newest, next)
		enqueue(g.parents(next)...)
	}
	return newest
}
