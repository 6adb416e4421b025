package gitsource

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/object"
)

const (
	// maxInMemoryBytes is the size above which the base of a delta is kept in a file.
	maxInMemoryBytes = 4 << 20
	baseCacheSize    = 32 * cache.MiByte
)

// EncodedObjectSize returns an object's size without reading it.
func (s *store) EncodedObjectSize(hash plumbing.Hash) (int64, error) {
	o := s.objects[hash]
	if o == nil {
		return 0, plumbing.ErrObjectNotFound
	}
	return o.size, nil
}

// EncodedObject reads a commit, tag or tree into memory. Files are read with Copy.
func (s *store) EncodedObject(kind plumbing.ObjectType, hash plumbing.Hash) (plumbing.EncodedObject, error) {
	o := s.objects[hash]
	if o == nil || kind != plumbing.AnyObject && kind != o.kind {
		return nil, plumbing.ErrObjectNotFound
	}
	if o.size > maxMetadataBytes {
		return nil, tooLarge("the %s %s is over the limit of %d MiB", o.kind, hash, maxMetadataBytes>>20)
	}
	encoded := new(plumbing.MemoryObject)
	encoded.SetType(o.kind)
	return encoded, s.Copy(encoded, hash)
}

// commit reads a commit. It fails with ErrNoCommit only if the store lacks the object, or has one of another kind.
func (s *store) commit(hash plumbing.Hash) (*object.Commit, error) {
	commit, err := object.GetCommit(s, hash)
	if errors.Is(err, plumbing.ErrObjectNotFound) {
		return nil, ErrNoCommit
	}
	if err != nil {
		return nil, fmt.Errorf("reading commit %s: %w", hash, err)
	}
	return commit, nil
}

// Copy streams an object's content.
func (s *store) Copy(to io.Writer, hash plumbing.Hash) error {
	o := s.objects[hash]
	if o == nil {
		return plumbing.ErrObjectNotFound
	}
	base, err := s.openBase(o.base)
	if err != nil {
		return err
	}
	return s.decode(to, o, base)
}

// decode writes an object's content, given that of its base if it has one.
func (s *store) decode(to io.Writer, o *packedObject, base io.ReaderAt) error {
	scanner := o.pack.scan()
	if _, err := scanner.SeekObjectHeader(o.offset); err != nil {
		return err
	}
	if o.base == nil {
		_, _, err := scanner.NextObject(to)
		return err
	}
	delta, err := scanner.ReadObject()
	if err != nil {
		return err
	}
	defer delta.Close()
	return applyDelta(to, io.NewSectionReader(base, 0, o.base.size), delta)
}

// openBase returns the content of an object that deltas copy from, or nil for no object. The result is
// valid until the next call.
func (s *store) openBase(o *packedObject) (io.ReaderAt, error) {
	if o == nil {
		return nil, nil
	}
	if o == s.largeBase {
		return s.largeBaseFile, nil
	}
	cached, found := s.smallBases.Get(o.position())
	if found {
		return bytes.NewReader(cached), nil
	}
	base, err := s.openBase(o.base)
	if err != nil {
		return nil, err
	}
	if o.size > maxInMemoryBytes {
		return s.decodeToFile(o, base)
	}
	content := bytes.NewBuffer(make([]byte, 0, o.size))
	if err := s.decode(content, o, base); err != nil {
		return nil, err
	}
	s.smallBases.Put(o.position(), content.Bytes())
	return bytes.NewReader(content.Bytes()), nil
}

func (s *store) decodeToFile(o *packedObject, base io.ReaderAt) (io.ReaderAt, error) {
	file, err := s.createTemp("base-")
	if err != nil {
		return nil, err
	}
	if err := s.decode(file, o, base); err != nil {
		closeErr := file.Close()
		return nil, errors.Join(err, closeErr)
	}
	s.dropLargeBase()
	s.largeBase, s.largeBaseFile = o, file
	return file, nil
}

func (s *store) dropLargeBase() {
	if s.largeBase == nil {
		return
	}
	// A file that cannot be removed now is removed later, with the clone's folder.
	_ = s.largeBaseFile.Close()
	_ = os.Remove(s.largeBaseFile.Name())
	s.largeBase, s.largeBaseFile = nil, nil
}
