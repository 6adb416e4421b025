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

// Store holds objects by keys such as events/1.json. Its String says where it is.
type Store interface {
	fmt.Stringer
	// Create writes an object whole or not at all. If the key is taken, the error is fs.ErrExist.
	// No error proves that this call wrote nothing: a reply can be lost, and a client that retries
	// by itself then finds the key taken by its own first attempt.
	Create(ctx context.Context, key string, data []byte) error
	// Get reads an object. If there is none, the error is fs.ErrNotExist.
	Get(ctx context.Context, key string) ([]byte, error)
	// List returns the first keys with a prefix, in order. The prefix is a folder, perhaps with the
	// beginning of a name: events/ or events/00.
	List(ctx context.Context, prefix string, limit int) ([]string, error)
}

// Folder is a store in a local folder, which is made at the first write. Processes can share it.
type Folder string

func (f Folder) String() string { return string(f) }

func (f Folder) path(key string) string { return filepath.Join(string(f), filepath.FromSlash(key)) }

// Create links a finished file into place: unlike a rename, that fails if the name is taken.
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
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Link(file.Name(), f.path(key))
}

// Get reads a file.
func (f Folder) Get(_ context.Context, key string) ([]byte, error) { return os.ReadFile(f.path(key)) }

// List leaves out the unfinished files of a writer that crashed.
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
	names, err := dir.Readdirnames(0) // unlike os.ReadDir, it does not sort what is dropped below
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
