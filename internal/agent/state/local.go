package state

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/rogpeppe/go-internal/lockedfile"
)

// localFile is a file on disk. Its version is the hash of its content.
type localFile struct{ dir, name string }

func (f localFile) String() string { return filepath.Join(f.dir, f.name) }

func (f localFile) read(context.Context) ([]byte, string, error) {
	data, err := os.ReadFile(f.String())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, "", nil
	}
	return data, fmt.Sprintf("%x", sha256.Sum256(data)), err
}

// write renames a complete file into place, so that a crash leaves the old file intact.
func (f localFile) write(ctx context.Context, data []byte, version string) error {
	if err := os.MkdirAll(f.dir, 0o700); err != nil {
		return err
	}
	unlock, err := lockedfile.MutexAt(f.String() + ".lock").Lock()
	if err != nil {
		return err
	}
	defer unlock()
	_, current, err := f.read(ctx)
	if err != nil {
		return err
	}
	if current != version {
		return errConflict
	}
	draft, err := os.OpenFile(f.String()+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, writeErr := draft.Write(data)
	syncErr := draft.Sync()
	closeErr := draft.Close()
	if err := errors.Join(writeErr, syncErr, closeErr); err != nil {
		return err
	}
	return os.Rename(draft.Name(), f.String())
}
