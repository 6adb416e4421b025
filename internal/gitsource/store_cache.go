package gitsource

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/fluxfleet/fluxfleet/internal/scratch"
)

// Each repository is one log in the cache. It is confidential, because a repository may hold Secrets in plain text.
const (
	maxCacheBytes = 4 << 30
	// maxRecords is the length at which a log starts again, since every command reads the start of each record.
	maxRecords = 2000
	// cacheFormat is part of the key, so that versions with different formats can share a directory.
	cacheFormat = "1"
)

// A record is a recordHeader, the objects' entries, the hashes of the wanted commits, those of the ancestors, and a packfile.
type recordHeader struct {
	Objects, Wanted, Ancestors uint32
	// Descendant is the commit whose ancestors the record lists.
	Descendant plumbing.Hash
}

const (
	hashBytes = len(plumbing.ZeroHash)
	// An entry is an object's hash, that of its base or zero, its offset, its size and its kind. The limits of a download keep
	// the numbers within 32 bits.
	entryBytes = 2*hashBytes + 4 + 4 + 1
)

// record is what one download adds to a store.
type record struct {
	// objects lists each base before its deltas.
	objects           []*packedObject
	wanted, ancestors []plumbing.Hash
	descendant        plumbing.Hash
}

// openCache adds what the cache has of a repository, and has it keep what is added later.
func (s *store) openCache(repository string) {
	cache := scratch.Cache{Name: "git", MaxBytes: maxCacheBytes, Confidential: true}
	var records []*scratch.Record
	s.log, records = cache.OpenLog(cacheFormat + " " + repository)
	if len(records) >= maxRecords {
		s.reset()
		return
	}
	for _, stored := range records {
		if err := s.load(stored); err != nil || len(s.objects) > MaxObjects {
			s.reset()
			return
		}
	}
}

// save appends a record to the cache. pack is nil if it has no objects.
func (s *store) save(r record, pack *io.SectionReader) {
	if s.log == nil {
		return
	}
	header := recordHeader{uint32(len(r.objects)), uint32(len(r.wanted)), uint32(len(r.ancestors)), r.descendant}
	index, _ := binary.Append(nil, binary.BigEndian, header) // it fails only for a type without a fixed size
	for _, o := range r.objects {
		var base plumbing.Hash
		if o.base != nil {
			base = o.base.hash
		}
		index = append(index, o.hash[:]...)
		index = append(index, base[:]...)
		index = binary.BigEndian.AppendUint32(index, uint32(o.offset))
		index = binary.BigEndian.AppendUint32(index, uint32(o.size))
		index = append(index, byte(o.kind))
	}
	for _, hashes := range [][]plumbing.Hash{r.wanted, r.ancestors} {
		for _, hash := range hashes {
			index = append(index, hash[:]...)
		}
	}
	if pack == nil {
		s.log.Append(bytes.NewReader(index), int64(len(index)))
		return
	}
	s.log.Append(io.MultiReader(bytes.NewReader(index), pack), int64(len(index))+pack.Size())
}

// load adds a record from the cache. It reads none of the objects.
func (s *store) load(stored *scratch.Record) error {
	from := io.NewSectionReader(stored, 0, stored.Size())
	var header recordHeader
	if err := binary.Read(from, binary.BigEndian, &header); err != nil {
		return err
	}
	entries := make([]byte, int(header.Objects)*entryBytes)
	wanted := make([]plumbing.Hash, header.Wanted)
	ancestors := make([]plumbing.Hash, header.Ancestors)
	if _, err := io.ReadFull(from, entries); err != nil {
		return err
	}
	for _, hashes := range [][]plumbing.Hash{wanted, ancestors} {
		if err := binary.Read(from, binary.BigEndian, hashes); err != nil {
			return err
		}
	}
	start, _ := from.Seek(0, io.SeekCurrent)
	p := s.newPack(io.NewSectionReader(damageDetector{stored, s}, start, stored.Size()-start))
	for ; len(entries) > 0; entries = entries[entryBytes:] {
		base, numbers := plumbing.Hash(entries[hashBytes:]), entries[2*hashBytes:]
		o := &packedObject{
			hash: plumbing.Hash(entries), base: s.objects[base], pack: p, kind: plumbing.ObjectType(numbers[8]),
			offset: int64(binary.BigEndian.Uint32(numbers)), size: int64(binary.BigEndian.Uint32(numbers[4:])),
		}
		if base.IsZero() || o.base != nil { // a base may have been in a download that the cache did not take
			s.add(o)
		}
	}
	s.wanted = append(s.wanted, wanted...)
	s.ancestors[header.Descendant] = append(s.ancestors[header.Descendant], ancestors...)
	return nil
}

// damageDetector tells the store when a read from the cache fails, because go-git hides some errors: its tree walker takes
// a tree that it cannot read for the end.
type damageDetector struct {
	record *scratch.Record
	store  *store
}

func (d damageDetector) ReadAt(p []byte, offset int64) (int, error) {
	n, err := d.record.ReadAt(p, offset)
	if errors.Is(err, scratch.ErrDamaged) {
		d.store.isDamaged = true
	}
	return n, err
}
