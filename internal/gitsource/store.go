package gitsource

import (
	"io"
	"os"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/go-git/go-git/v5/storage/memory"

	"github.com/fluxfleet/fluxfleet/internal/scratch"
)

// store holds a repository's objects, in the packfiles that were downloaded now or are in the cache. It reads them in an amount
// of memory that does not depend on the size of the files. go-git's own storage cannot: it holds each object whole, several
// times over, while it indexes a pack. A store is not safe for concurrent use.
type store struct {
	// The embedded storage stays empty. It supplies the methods that go-git's interface demands, and
	// that reading commits and trees never calls.
	storer.EncodedObjectStorer

	objects map[plumbing.Hash]*packedObject
	// commits lists those of the objects, and wanted the commits that downloads asked for. The latest are last.
	commits, wanted []plumbing.Hash
	// ancestors holds, for some commits, others that a host has shown to be in their history.
	ancestors map[plumbing.Hash][]plumbing.Hash
	packs     int64

	// log is nil if the cache is not used. isDamaged says that a read from it has failed.
	log       *scratch.Log
	isDamaged bool
	// dir is a temporary folder, which is made for the first file. downloads are open files in it.
	dir       string
	downloads []*os.File

	// smallBases holds the content of recently used bases, by their position.
	smallBases *cache.BufferLRU
	// largeBaseFile holds the content of largeBase, the large base that was last used.
	largeBase     *packedObject
	largeBaseFile *os.File
}

// pack is one packfile.
type pack struct {
	number  int64
	content *io.SectionReader
	// scanner is made on first use.
	scanner *packfile.Scanner
}

func (p *pack) scan() *packfile.Scanner {
	if p.scanner == nil {
		p.scanner = packfile.NewScanner(p.content)
	}
	return p.scanner
}

// packedObject says where an object is. Its kind and size are those after any delta is applied.
type packedObject struct {
	pack         *pack
	offset, size int64
	// base is the object that this one is stored as a delta of, or nil. It may be in an earlier pack.
	base *packedObject
	hash plumbing.Hash
	kind plumbing.ObjectType
	// isComplete says of a tree that everything below it is known to be in the store.
	isComplete bool
}

// position identifies the object among all packs, each of which is under 4 GiB.
func (o *packedObject) position() int64 { return o.pack.number<<32 | o.offset }

func newStore() *store {
	return &store{
		EncodedObjectStorer: memory.NewStorage(),
		objects:             map[plumbing.Hash]*packedObject{},
		ancestors:           map[plumbing.Hash][]plumbing.Hash{},
		smallBases:          cache.NewBufferLRU(baseCacheSize),
	}
}

func (s *store) newPack(content *io.SectionReader) *pack {
	s.packs++
	return &pack{number: s.packs, content: content}
}

// add adds an object, and reports whether it is new.
func (s *store) add(o *packedObject) bool {
	if s.objects[o.hash] != nil {
		return false
	}
	s.objects[o.hash] = o
	if o.kind == plumbing.CommitObject {
		s.commits = append(s.commits, o.hash)
	}
	return true
}

// addAncestors records that some commits are in the history of another. That never changes, since a hash covers the parents.
func (s *store) addAncestors(of plumbing.Hash, ancestors []plumbing.Hash) {
	if len(ancestors) > 0 {
		s.ancestors[of] = append(s.ancestors[of], ancestors...)
		s.save(record{descendant: of, ancestors: ancestors}, nil)
	}
}

// newFile returns a temporary file for a download, which stays open until close.
func (s *store) newFile() (*os.File, error) {
	file, err := s.createTemp("pack-")
	if err == nil {
		s.downloads = append(s.downloads, file)
	}
	return file, err
}

func (s *store) createTemp(prefix string) (_ *os.File, err error) {
	if s.dir == "" {
		s.dir, err = scratch.Dir("clone")
		if err != nil {
			return nil, err
		}
	}
	return os.CreateTemp(s.dir, prefix)
}

// reset empties the store, and its part of the cache.
func (s *store) reset() {
	s.removeFiles()
	s.log.Discard()
	log := s.log
	*s = *newStore()
	s.log = log
}

func (s *store) close() {
	s.removeFiles()
	if s.log != nil {
		s.log.Close()
	}
}

// removeFiles ignores errors, because a later process sweeps up the folder.
func (s *store) removeFiles() {
	s.dropLargeBase()
	for _, file := range s.downloads {
		_ = file.Close()
	}
	_ = os.RemoveAll(s.dir)
}
