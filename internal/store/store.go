// Package store keeps objects that are written once and never changed.
package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Store holds immutable objects under keys such as events/1.json. String returns its location.
type Store interface {
	fmt.Stringer
	// Create writes an object atomically. If the key already exists, the error is fs.ErrExist.
	// An error does not prove that this call wrote nothing: the response can be lost, and a client
	// that retries automatically then finds the object that its own first attempt created.
	Create(ctx context.Context, key string, data []byte) error
	// Get reads an object. If there is none, the error is fs.ErrNotExist.
	Get(ctx context.Context, key string) ([]byte, error)
	// List returns up to limit keys that have a prefix, in ascending order. The prefix is a folder,
	// optionally followed by the start of a name: events/ or events/00.
	List(ctx context.Context, prefix string, limit int) ([]string, error)
}

// Folder is a Store in a local folder, which is created by the first write. Several processes can share it.
type Folder string

func (f Folder) String() string { return string(f) }

func (f Folder) path(key string) string { return filepath.Join(string(f), filepath.FromSlash(key)) }

// Create writes a temporary file and hard-links it into place. Unlike a rename, a link fails if the name exists.
func (f Folder) Create(_ context.Context, key string, data []byte) error {
	dir := filepath.Dir(f.path(key))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, ".")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, writeErr := file.Write(data)
	syncErr := file.Sync()
	closeErr := file.Close()
	if err := errors.Join(writeErr, syncErr, closeErr); err != nil {
		return err
	}
	return os.Link(file.Name(), f.path(key))
}

// Get reads a file.
func (f Folder) Get(_ context.Context, key string) ([]byte, error) { return os.ReadFile(f.path(key)) }

// List returns the matching keys. It skips temporary files, such as those left by a writer that crashed.
func (f Folder) List(_ context.Context, prefix string, limit int) ([]string, error) {
	folder, start := path.Split(prefix)
	dir, err := os.Open(f.path(folder))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0) // unlike os.ReadDir, this avoids sorting the names that are filtered out below
	if err != nil {
		return nil, err
	}
	var keys []string
	for _, name := range names {
		if strings.HasPrefix(name, start) && !strings.HasPrefix(name, ".") {
			keys = append(keys, folder+name)
		}
	}
	slices.Sort(keys)
	return keys[:min(limit, len(keys))], nil
}
