package gitsource

import (
	"bufio"
	"encoding/binary"
	"io"

	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

// A delta begins with the sizes of its base and of its result. Each instruction after that either
// copies a range of the base, or inserts the bytes that follow it. `man gitformat-pack` has the details.
const (
	// copyInstruction is the bit that marks a copy. Without it, the instruction is the number of bytes to insert.
	copyInstruction = 0x80
	// defaultCopySize is what a copy's size of zero stands for.
	defaultCopySize = 0x10000

	deltaBufferSize = 512
	copyBufferSize  = 32 << 10
)

func readDeltaSizes(delta io.ByteReader) (base, result uint64, err error) {
	base, err = binary.ReadUvarint(delta)
	if err != nil {
		return 0, 0, err
	}
	result, err = binary.ReadUvarint(delta)
	return base, result, err
}

// applyDelta streams the result of a delta. go-git's functions for this need the base in memory, or
// read it again from its start for each copy that goes backwards.
func applyDelta(to io.Writer, base *io.SectionReader, from io.Reader) error {
	delta := bufio.NewReaderSize(from, deltaBufferSize)
	baseSize, resultSize, err := readDeltaSizes(delta)
	if err != nil {
		return err
	}
	if baseSize != uint64(base.Size()) {
		return packfile.ErrInvalidDelta
	}
	// The struct hides a file's ReadFrom, which would allocate a buffer for each instruction.
	result := bufio.NewWriterSize(struct{ io.Writer }{to}, int(min(resultSize, copyBufferSize)))
	for left := int64(resultSize); left > 0; {
		source, size, err := readInstruction(delta, base)
		if err != nil {
			return err
		}
		if size == 0 || size > left {
			return packfile.ErrInvalidDelta
		}
		if _, err := io.CopyN(result, source, size); err != nil {
			return err
		}
		left -= size
	}
	return result.Flush()
}

// readInstruction returns where the next bytes of the result come from, and how many they are.
func readInstruction(delta *bufio.Reader, base io.ReaderAt) (source io.Reader, size int64, err error) {
	instruction, err := delta.ReadByte()
	if err != nil {
		return nil, 0, err
	}
	if instruction&copyInstruction == 0 {
		return delta, int64(instruction), nil
	}
	// Four bytes of offset and three of size may follow, each only if its bit of the instruction is set.
	var operands [8]byte
	for bit := range 7 {
		if instruction&(1<<bit) == 0 {
			continue
		}
		operands[bit], err = delta.ReadByte()
		if err != nil {
			return nil, 0, err
		}
	}
	offset := int64(binary.LittleEndian.Uint32(operands[:4]))
	size = int64(binary.LittleEndian.Uint32(operands[4:]))
	if size == 0 {
		size = defaultCopySize
	}
	return io.NewSectionReader(base, offset, size), size, nil
}
