package scratch

import (
	"bufio"
	"errors"
	"io"
	"os"
)

// Log is an entry of a cache that grows by one record at a time, and is too large to read whole. Readers take no lock,
// since a record never changes, and one that is not yet complete is not listed. A Log is not safe for concurrent use, but
// any number may be open for the same key.
type Log struct {
	cache Cache
	entry entry
	// file is nil until the entry exists.
	file *os.File
	// isFrozen says that nothing more may be appended. A record may depend on all before it, so none follows a failure.
	isFrozen bool
}

// OpenLog returns the log under a key, and the records that it has now. They can be read until Close or Discard.
func (c Cache) OpenLog(key string) (*Log, []*Record) {
	e, err := c.entry(key)
	l := &Log{cache: c, entry: e, isFrozen: err != nil}
	if err != nil {
		return l, nil
	}
	l.file, err = os.OpenFile(e.path, os.O_RDWR, 0)
	if err != nil {
		l.file, err = os.Open(e.path) // the cache may be read-only
	}
	if err != nil {
		return l, nil
	}
	e.markUsed()
	records, _ := l.records()
	return l, records
}

// records returns the complete records, and the offset at which they end.
func (l *Log) records() (records []*Record, end int64) {
	info, err := l.file.Stat()
	if err != nil {
		return nil, 0
	}
	for {
		record, err := openRecord(l.file, end, info.Size(), l.entry.secret)
		if err != nil {
			return records, end
		}
		records = append(records, record)
		end += sealedSize(record.size)
	}
}

// Append adds a record of size bytes, unless the cache cannot take it. A log that outgrows the whole cache is removed.
func (l *Log) Append(content io.Reader, size int64) {
	if l.isFrozen {
		return
	}
	err := l.entry.withLock(func() error { return l.append(content, size) })
	l.isFrozen = err != nil
}

func (l *Log) append(content io.Reader, size int64) error {
	if err := l.openForAppend(); err != nil {
		return err
	}
	_, end := l.records()
	if err := l.file.Truncate(end); err != nil { // a writer that was killed may have left part of a record
		return err
	}
	if end+sealedSize(size) > l.cache.MaxBytes {
		return errors.Join(errNoRoom, l.remove())
	}
	if err := l.cache.makeRoom(l.entry, end, sealedSize(size)); err != nil {
		return err
	}
	to := bufio.NewWriterSize(io.NewOffsetWriter(l.file, end), 16*chunkBytes)
	if err := writeRecord(to, content, size, l.entry.secret); err != nil {
		return err
	}
	return to.Flush()
}

// openForAppend creates the file, or checks that the one that was read has not been evicted since.
func (l *Log) openForAppend() (err error) {
	if l.file == nil {
		l.file, err = os.OpenFile(l.entry.path, os.O_RDWR|os.O_CREATE, 0o600)
		return err
	}
	if !l.isCurrent() {
		return os.ErrNotExist
	}
	return nil
}

// isCurrent reports whether the open file is still the cache's entry.
func (l *Log) isCurrent() bool {
	opened, openedErr := l.file.Stat()
	current, currentErr := os.Stat(l.entry.path)
	return openedErr == nil && currentErr == nil && os.SameFile(opened, current)
}

// remove deletes the entry. Windows refuses that while the file is open, so there it is emptied, and its readers get ErrDamaged.
func (l *Log) remove() error {
	if os.Remove(l.entry.path) == nil {
		return nil
	}
	return l.file.Truncate(0)
}

// Discard drops all records, so that the log starts again with the next Append.
func (l *Log) Discard() {
	if l.file == nil {
		return
	}
	err := l.entry.withLock(func() error {
		if !l.isCurrent() {
			return nil // another process was first
		}
		return l.remove()
	})
	l.Close()
	l.isFrozen = err != nil
}

// Close closes the file.
func (l *Log) Close() {
	if l.file != nil {
		_ = l.file.Close() // a record that was not written whole is ignored
	}
	l.file = nil
	l.isFrozen = true
}
