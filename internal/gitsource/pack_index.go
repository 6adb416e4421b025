package gitsource

import (
	"bufio"
	"context"
	"fmt"
	"io"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

// maxDeltaDepth is the longest chain of deltas that Git writes.
const maxDeltaDepth = 4095

// indexer computes the hash of each object in a pack, since a packfile does not store them.
type indexer struct {
	*pack
	// The deltas whose hashes are not known yet, by the offset or by the hash of their base.
	deltasByOffset map[int64][]*packedObject
	deltasByHash   map[plumbing.Hash][]*packedObject
}

type hashedObject struct {
	*packedObject
	hash plumbing.Hash
}

// index fills p.objects. It hashes the objects that are stored whole, and then the deltas of each.
func (p *pack) index(ctx context.Context) error {
	if _, err := p.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	p.scanner = packfile.NewScanner(p.file)
	x := indexer{p, map[int64][]*packedObject{}, map[plumbing.Hash][]*packedObject{}}
	whole, err := x.scan(ctx)
	if err != nil {
		return err
	}
	for _, o := range whole {
		if err := x.add(ctx, o, 0); err != nil {
			return err
		}
	}
	if len(x.deltasByOffset)+len(x.deltasByHash) > 0 {
		return packfile.ErrReferenceDeltaNotFound
	}
	return nil
}

// scan reads the pack from start to end, and returns the objects that are not deltas.
func (x indexer) scan(ctx context.Context) ([]hashedObject, error) {
	_, count, err := x.scanner.Header()
	if err != nil {
		return nil, err
	}
	if count > MaxObjects {
		return nil, tooLarge("it is over the limit of %d Git objects", MaxObjects)
	}
	var whole []hashedObject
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
		whole = append(whole, hashedObject{&packedObject{offset: header.Offset, size: size, kind: header.Type}, hasher.Sum()})
	}
	_, err = x.scanner.Checksum()
	return whole, err
}

// scanDelta records a delta under its base, with the size of its result.
func (x indexer) scanDelta(header *packfile.ObjectHeader) error {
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
	o := &packedObject{offset: header.Offset, size: int64(size)}
	if header.Type == plumbing.OFSDeltaObject {
		x.deltasByOffset[header.OffsetReference] = append(x.deltasByOffset[header.OffsetReference], o)
	} else {
		x.deltasByHash[header.Reference] = append(x.deltasByHash[header.Reference], o)
	}
	return nil
}

// add indexes an object and, recursively, the deltas that are based on it. The deltas of one base are hashed
// together, so that the base is decoded only once.
func (x indexer) add(ctx context.Context, o hashedObject, depth int) error {
	if depth > maxDeltaDepth {
		return fmt.Errorf("a chain of deltas is longer than %d", maxDeltaDepth)
	}
	x.objects[o.hash] = o.packedObject
	deltas := append(x.deltasByOffset[o.offset], x.deltasByHash[o.hash]...)
	delete(x.deltasByOffset, o.offset)
	delete(x.deltasByHash, o.hash)

	var hashed []hashedObject
	for _, delta := range deltas {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		delta.base = o.packedObject
		delta.kind = o.kind
		base, err := x.openBase(delta.base)
		if err != nil {
			return err
		}
		hasher := plumbing.NewHasher(delta.kind, delta.size)
		if err := x.decode(hasher, delta, base); err != nil {
			return err
		}
		hashed = append(hashed, hashedObject{delta, hasher.Sum()})
	}
	for _, delta := range hashed {
		if err := x.add(ctx, delta, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func checkObjectSize(size uint64) error {
	if size > MaxCheckoutBytes {
		return tooLarge("a file in its history is over the limit of %d MiB", MaxCheckoutBytes>>20)
	}
	return nil
}
