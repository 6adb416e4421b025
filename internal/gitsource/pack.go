package gitsource

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/go-git/go-git/v5/storage/memory"
)

const (
	// maxInMemoryBytes is the size above which the base of a delta is kept in a file.
	maxInMemoryBytes = 4 << 20
	baseCacheSize    = 32 * cache.MiByte
)

// pack reads the objects of one packfile, in an amount of memory that does not depend on the size of the
// files in it. go-git's own storage cannot: it holds each object whole, several times over, while it
// indexes a pack. A pack is safe for concurrent use once it is indexed.
type pack struct {
	// The embedded storage stays empty. It supplies the methods that go-git's interface demands, and
	// that reading commits and trees never calls.
	storer.EncodedObjectStorer

	file    *os.File
	objects map[plumbing.Hash]*packedObject

	mu      sync.Mutex
	scanner *packfile.Scanner
	// smallBases holds the content of recently used bases, by their offset.
	smallBases *cache.BufferLRU
	// largeBaseFile holds the content of largeBase, the large base that was last used.
	largeBase     *packedObject
	largeBaseFile *os.File
}

// packedObject says where an object is. Its kind and size are those after any delta is applied.
type packedObject struct {
	offset, size int64
	kind         plumbing.ObjectType
	// base is the object that this one is stored as a delta of, or nil.
	base *packedObject
}

// newPack takes over a packfile. It makes further files in the same folder, which the caller removes.
func newPack(file *os.File) *pack {
	return &pack{
		EncodedObjectStorer: memory.NewStorage(),
		file:                file,
		objects:             map[plumbing.Hash]*packedObject{},
		smallBases:          cache.NewBufferLRU(baseCacheSize),
	}
}

// Close closes the pack's files.
func (p *pack) Close() {
	p.dropLargeBase()
	_ = p.file.Close() // the file is temporary, so a failed close loses nothing
}

// EncodedObjectSize returns an object's size without reading it.
func (p *pack) EncodedObjectSize(hash plumbing.Hash) (int64, error) {
	o := p.objects[hash]
	if o == nil {
		return 0, plumbing.ErrObjectNotFound
	}
	return o.size, nil
}

// EncodedObject reads a commit, tag or tree into memory. Files are read with Copy.
func (p *pack) EncodedObject(kind plumbing.ObjectType, hash plumbing.Hash) (plumbing.EncodedObject, error) {
	o := p.objects[hash]
	if o == nil || kind != plumbing.AnyObject && kind != o.kind {
		return nil, plumbing.ErrObjectNotFound
	}
	if o.size > maxMetadataBytes {
		return nil, tooLarge("the %s %s is over the limit of %d MiB", o.kind, hash, maxMetadataBytes>>20)
	}
	encoded := new(plumbing.MemoryObject)
	encoded.SetType(o.kind)
	return encoded, p.Copy(encoded, hash)
}

// Copy streams an object's content.
func (p *pack) Copy(to io.Writer, hash plumbing.Hash) error {
	o := p.objects[hash]
	if o == nil {
		return plumbing.ErrObjectNotFound
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	base, err := p.openBase(o.base)
	if err != nil {
		return err
	}
	return p.decode(to, o, base)
}

// decode writes an object's content, given that of its base if it has one.
func (p *pack) decode(to io.Writer, o *packedObject, base io.ReaderAt) error {
	if _, err := p.scanner.SeekObjectHeader(o.offset); err != nil {
		return err
	}
	if o.base == nil {
		_, _, err := p.scanner.NextObject(to)
		return err
	}
	delta, err := p.scanner.ReadObject()
	if err != nil {
		return err
	}
	defer delta.Close()
	return applyDelta(to, io.NewSectionReader(base, 0, o.base.size), delta)
}

// openBase returns the content of an object that deltas copy from, or nil for no object. The result is
// valid until the next call.
func (p *pack) openBase(o *packedObject) (io.ReaderAt, error) {
	if o == nil {
		return nil, nil
	}
	if o == p.largeBase {
		return p.largeBaseFile, nil
	}
	cached, found := p.smallBases.Get(o.offset)
	if found {
		return bytes.NewReader(cached), nil
	}
	base, err := p.openBase(o.base)
	if err != nil {
		return nil, err
	}
	if o.size > maxInMemoryBytes {
		return p.decodeToFile(o, base)
	}
	content := bytes.NewBuffer(make([]byte, 0, o.size))
	if err := p.decode(content, o, base); err != nil {
		return nil, err
	}
	p.smallBases.Put(o.offset, content.Bytes())
	return bytes.NewReader(content.Bytes()), nil
}

func (p *pack) decodeToFile(o *packedObject, base io.ReaderAt) (io.ReaderAt, error) {
	file, err := os.CreateTemp(filepath.Dir(p.file.Name()), "base-")
	if err != nil {
		return nil, err
	}
	if err := p.decode(file, o, base); err != nil {
		closeErr := file.Close()
		return nil, errors.Join(err, closeErr)
	}
	p.dropLargeBase()
	p.largeBase, p.largeBaseFile = o, file
	return file, nil
}

func (p *pack) dropLargeBase() {
	if p.largeBase == nil {
		return
	}
	// A file that cannot be removed now is removed later, with the clone's folder.
	_ = p.largeBaseFile.Close()
	_ = os.Remove(p.largeBaseFile.Name())
	p.largeBase, p.largeBaseFile = nil, nil
}
