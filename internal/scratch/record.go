package scratch

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"io"
)

// A record is a header, and then its content in chunks. The header is a random salt and the content's size. Each chunk is
// sealed with AES-GCM, with its number as the nonce and a key that depends on the header. So any part can be read alone,
// and any change is detected.
const (
	saltBytes   = 24
	headerBytes = saltBytes + 8
	chunkBytes  = 16 << 10
	tagBytes    = 16
)

// ErrDamaged means that a record is not as it was written.
var ErrDamaged = errors.New("the cache is damaged")

// Record reads the content of one record. It is not safe for concurrent use.
type Record struct {
	file io.ReaderAt
	// start is the offset of the first chunk in the file, and size is that of the content.
	start, size int64
	aead        cipher.AEAD

	// chunk holds the content of the chunk that was read last, whose number is chunkNumber.
	chunk       []byte
	chunkNumber int64
}

// chunkCount is at least 1, so that even an empty record is authenticated.
func chunkCount(size int64) int64 { return size/chunkBytes + 1 }

// sealedSize returns the size in a file of a record with some content.
func sealedSize(size int64) int64 { return headerBytes + size + chunkCount(size)*tagBytes }

func newAEAD(secret, header []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(derive(secret, string(header)))
	if err != nil {
		return nil, err
	}
	return cipher.NewGCM(block)
}

func nonce(chunkNumber int64) []byte {
	return binary.BigEndian.AppendUint64(make([]byte, 4, 12), uint64(chunkNumber))
}

// writeRecord seals size bytes of content.
func writeRecord(to io.Writer, content io.Reader, size int64, secret []byte) error {
	header := make([]byte, saltBytes, headerBytes)
	_, _ = rand.Read(header) // it never fails
	header = binary.BigEndian.AppendUint64(header, uint64(size))
	aead, err := newAEAD(secret, header)
	if err != nil {
		return err
	}
	if _, err := to.Write(header); err != nil {
		return err
	}
	buffer := make([]byte, chunkBytes+tagBytes)
	for number := range chunkCount(size) {
		chunk := buffer[:min(chunkBytes, size-number*chunkBytes)]
		if _, err := io.ReadFull(content, chunk); err != nil {
			return err
		}
		if _, err := to.Write(aead.Seal(chunk[:0], nonce(number), chunk, nil)); err != nil {
			return err
		}
	}
	return nil
}

// openRecord reads the header at an offset. It fails if the file ends before the record does.
func openRecord(file io.ReaderAt, offset, fileSize int64, secret []byte) (*Record, error) {
	header := make([]byte, headerBytes)
	if _, err := file.ReadAt(header, offset); err != nil {
		return nil, ErrDamaged
	}
	// After a power failure, a file may end in zeros. They would pass for millions of empty records.
	isUnwritten := [headerBytes]byte(header) == [headerBytes]byte{}
	size := int64(binary.BigEndian.Uint64(header[saltBytes:]))
	if isUnwritten || size < 0 || size > fileSize || offset+sealedSize(size) > fileSize {
		return nil, ErrDamaged
	}
	aead, err := newAEAD(secret, header)
	return &Record{file: file, start: offset + headerBytes, size: size, aead: aead}, err
}

// Size returns the size of the content.
func (r *Record) Size() int64 { return r.size }

// ReadAt implements io.ReaderAt. Its only errors are io.EOF and ErrDamaged.
func (r *Record) ReadAt(p []byte, offset int64) (n int, err error) {
	for {
		if offset > r.size {
			return n, io.EOF
		}
		if err := r.load(offset / chunkBytes); err != nil {
			return n, err
		}
		copied := copy(p[n:], r.chunk[offset%chunkBytes:])
		n += copied
		offset += int64(copied)
		if n == len(p) {
			return n, nil
		}
		if offset == r.size {
			return n, io.EOF
		}
	}
}

func (r *Record) load(number int64) error {
	if r.chunk != nil && r.chunkNumber == number {
		return nil
	}
	sealed := r.chunk[:0]
	sealed = append(sealed, make([]byte, min(chunkBytes, r.size-number*chunkBytes)+tagBytes)...)
	r.chunk = nil
	if _, err := r.file.ReadAt(sealed, r.start+number*(chunkBytes+tagBytes)); err != nil {
		return ErrDamaged
	}
	chunk, err := r.aead.Open(sealed[:0], nonce(number), sealed, nil)
	if err != nil {
		return ErrDamaged
	}
	r.chunk, r.chunkNumber = chunk, number
	return nil
}
