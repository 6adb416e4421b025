package gitsource

import (
	"bufio"
	"compress/zlib"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

const (
	// maxDeltaDepth is the longest chain of deltas that Git writes.
	maxDeltaDepth = 4095
	// maxChainedPacks limits how many packs a chain of deltas may span. A file that changes in every download would otherwise
	// get ever slower to read.
	maxChainedPacks = 16
)

// indexer computes the hash of each object in a pack, since a packfile does not store them.
type indexer struct {
	store   *store
	pack    *pack
	scanner *packfile.Scanner
	// The deltas whose hashes are not known yet, by the offset or by the hash of their base.
	deltasByOffset map[int64][]*packedObject
	deltasByHash   map[plumbing.Hash][]*packedObject
	// added lists the objects that were new to the store.
	added []*packedObject
}

// addPack adds the objects of a downloaded packfile to the store and to the cache. It hashes the objects that are stored whole,
// and then the deltas of each. A thin pack may have deltas whose bases the store lacks, and those are left out.
func (s *store) addPack(ctx context.Context, file *os.File, sent request) error {
	p := s.newPack(io.NewSectionReader(file, 0, math.MaxUint32))
	x := &indexer{
		store: s, pack: p, scanner: p.scan(),
		deltasByOffset: map[int64][]*packedObject{}, deltasByHash: map[plumbing.Hash][]*packedObject{},
	}
	bases, err := x.scan(ctx)
	if err != nil {
		return err
	}
	for hash := range x.deltasByHash {
		if earlier := s.objects[hash]; earlier != nil {
			bases = append(bases, earlier)
		}
	}
	for _, o := range bases {
		if err := x.add(ctx, o, 0); err != nil {
			return err
		}
	}
	if len(x.deltasByOffset)+len(x.deltasByHash) > 0 && !sent.isThin {
		return packfile.ErrReferenceDeltaNotFound
	}
	if len(x.added) == 0 {
		return nil
	}
	size, err := x.shortenChains(file)
	if err != nil {
		return err
	}
	s.wanted = append(s.wanted, sent.wants...)
	s.save(record{objects: x.added, wanted: sent.wants}, io.NewSectionReader(file, 0, size))
	return nil
}

// scan reads the pack from start to end, and returns the objects that are not deltas.
func (x *indexer) scan(ctx context.Context) ([]*packedObject, error) {
	_, count, err := x.scanner.Header()
	if err != nil {
		return nil, err
	}
	if count > MaxObjects {
		return nil, tooLarge("it is over the limit of %d Git objects", MaxObjects)
	}
	var whole []*packedObject
	for range count {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		header, err := x.scanner.NextObjectHeader()
		if err != nil {
			return nil, err
		}
		if err := checkObjectSize(uint64(header.Length)); err != nil {
			return nil, err
		}
		if header.Type.IsDelta() {
			if err := x.scanDelta(header); err != nil {
				return nil, err
			}
			continue
		}
		hasher := plumbing.NewHasher(header.Type, header.Length)
		size, _, err := x.scanner.NextObject(hasher)
		if err != nil {
			return nil, err
		}
		whole = append(whole, &packedObject{pack: x.pack, offset: header.Offset, size: size, kind: header.Type, hash: hasher.Sum()})
	}
	_, err = x.scanner.Checksum()
	return whole, err
}

// scanDelta records a delta under its base, with the size of its result.
func (x *indexer) scanDelta(header *packfile.ObjectHeader) error {
	content, err := x.scanner.ReadObject()
	if err != nil {
		return err
	}
	defer content.Close()
	delta := bufio.NewReaderSize(content, deltaBufferSize)
	_, size, err := readDeltaSizes(delta)
	if err != nil {
		return err
	}
	if err := checkObjectSize(size); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, delta); err != nil {
		return err
	}
	o := &packedObject{pack: x.pack, offset: header.Offset, size: int64(size)}
	if header.Type == plumbing.OFSDeltaObject {
		x.deltasByOffset[header.OffsetReference] = append(x.deltasByOffset[header.OffsetReference], o)
	} else {
		x.deltasByHash[header.Reference] = append(x.deltasByHash[header.Reference], o)
	}
	return nil
}

// add indexes an object and, recursively, the deltas that are based on it. The deltas of one base are hashed
// together, so that the base is decoded only once.
func (x *indexer) add(ctx context.Context, o *packedObject, depth int) error {
	if depth > maxDeltaDepth {
		return fmt.Errorf("a chain of deltas is longer than %d", maxDeltaDepth)
	}
	if x.store.add(o) {
		x.added = append(x.added, o)
	}
	deltas := x.deltasByHash[o.hash]
	delete(x.deltasByHash, o.hash)
	if o.pack == x.pack {
		deltas = append(deltas, x.deltasByOffset[o.offset]...)
		delete(x.deltasByOffset, o.offset)
	}
	for _, delta := range deltas {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		delta.base = x.store.objects[o.hash]
		delta.kind = o.kind
		base, err := x.store.openBase(delta.base)
		if err != nil {
			return err
		}
		hasher := plumbing.NewHasher(delta.kind, delta.size)
		if err := x.store.decode(hasher, delta, base); err != nil {
			return err
		}
		delta.hash = hasher.Sum()
	}
	for _, delta := range deltas {
		if err := x.add(ctx, delta, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// shortenChains stores each object whose chain of deltas spans too many packs again, whole, at the end of the file. It
// returns the file's size.
func (x *indexer) shortenChains(file *os.File) (int64, error) {
	for _, o := range x.added {
		if o.base == nil || o.base.pack == o.pack || o.chainedPacks() <= maxChainedPacks {
			continue
		}
		offset, err := file.Seek(0, io.SeekEnd)
		if err != nil || offset > MaxDownloadBytes {
			return offset, err
		}
		if err := x.store.writeWhole(file, o); err != nil {
			return 0, err
		}
		o.offset, o.base = offset, nil
	}
	return file.Seek(0, io.SeekEnd)
}

func (o *packedObject) chainedPacks() int {
	packs := 1
	for ; o.base != nil; o = o.base {
		if o.base.pack != o.pack {
			packs++
		}
	}
	return packs
}

// writeWhole writes an object as a packfile has it. The first byte holds its kind, and the lowest four bits of its size.
func (s *store) writeWhole(to io.Writer, o *packedObject) error {
	const moreFollows = 0x80
	header := binary.AppendUvarint([]byte{moreFollows | byte(o.kind)<<4 | byte(o.size&0x0f)}, uint64(o.size>>4))
	if _, err := to.Write(header); err != nil {
		return err
	}
	compressor := zlib.NewWriter(to)
	copyErr := s.Copy(compressor, o.hash)
	return errors.Join(copyErr, compressor.Close())
}

func checkObjectSize(size uint64) error {
	if size > MaxCheckoutBytes {
		return tooLarge("a file in its history is over the limit of %d MiB", MaxCheckoutBytes>>20)
	}
	return nil
}
