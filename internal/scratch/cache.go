package scratch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// CacheVariable is the environment variable that sets the cache directory. The default is in the user's cache directory.
const CacheVariable = "FLUXFLEET_CACHE_DIR"

const (
	// lockTimeout is how long a writer waits for another before it leaves its entry out.
	lockTimeout       = 10 * time.Second
	lockRetryInterval = 5 * time.Millisecond

	// Each cache has these files besides its entries. Only the holder of the lock writes any file.
	lockName    = "lock"
	usageName   = "usage"
	partialName = "partial"
)

// Cache is a bounded folder in the cache directory, which outlives the process. Any number of goroutines and processes may
// use it at once, and may be killed at any moment. A cache that is damaged, read-only or missing only costs time, so it
// reports no errors. Keys are not stored.
type Cache struct {
	// Name is the folder's name.
	Name string
	// MaxBytes limits the size of all entries together. The least recently used are evicted first.
	MaxBytes int64
	// Confidential encrypts the entries with the user's cache key, which is not in the cache directory.
	Confidential bool
}

// Get returns what was put under a key, and whether it is still there and intact.
func (c Cache) Get(key string) (content []byte, found bool) {
	e, err := c.entry(key)
	if err != nil {
		return nil, false
	}
	sealed, err := os.ReadFile(e.path)
	if err != nil {
		return nil, false
	}
	record, err := openRecord(bytes.NewReader(sealed), 0, int64(len(sealed)), e.secret)
	if err != nil {
		return nil, false
	}
	content = make([]byte, record.size)
	if _, err := record.ReadAt(content, 0); err != nil {
		return nil, false
	}
	e.markUsed()
	return content, true
}

// Put stores content under a key, which must name everything that the content depends on.
func (c Cache) Put(key string, content []byte) { _ = c.put(key, content) }

func (c Cache) put(key string, content []byte) error {
	e, err := c.entry(key)
	if err != nil {
		return err
	}
	var sealed bytes.Buffer
	if err := writeRecord(&sealed, bytes.NewReader(content), int64(len(content)), e.secret); err != nil {
		return err
	}
	return e.withLock(func() error {
		if err := c.makeRoom(e, 0, int64(sealed.Len())); err != nil {
			return err
		}
		partial := filepath.Join(e.dir(), partialName)
		if err := os.WriteFile(partial, sealed.Bytes(), 0o600); err != nil {
			return err
		}
		if err := os.Rename(partial, e.path); err != nil {
			return err
		}
		e.markUsed()
		return nil
	})
}

// entry is the file for one key, which may not exist.
type entry struct {
	path string
	// secret seals the file's records.
	secret []byte
}

func (c Cache) entry(key string) (entry, error) {
	root, err := cacheRoot()
	if err != nil {
		return entry{}, err
	}
	var userKey []byte
	if c.Confidential {
		userKey = cacheKey()
	}
	secret := derive(userKey, c.Name+"\x00"+key)
	name := fmt.Sprintf("%x", derive(secret, "name"))
	return entry{path: filepath.Join(root, c.Name, name), secret: secret}, nil
}

func cacheRoot() (string, error) {
	if root := os.Getenv(CacheVariable); root != "" {
		return root, nil
	}
	userCache, err := os.UserCacheDir()
	return filepath.Join(userCache, "fluxfleet"), err
}

func (e entry) dir() string { return filepath.Dir(e.path) }

// markUsed sets the time by which entries are evicted. A read-only cache evicts nothing, and so does not need it.
func (e entry) markUsed() { _ = os.Chtimes(e.path, time.Time{}, time.Now()) }

// withLock calls write while no other writer uses the entry's folder. The system releases the lock of a killed process.
func (e entry) withLock(write func() error) error {
	if err := os.MkdirAll(e.dir(), 0o700); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockTimeout)
	defer cancel()
	lock := flock.New(filepath.Join(e.dir(), lockName))
	if _, err := lock.TryLockContext(ctx, lockRetryInterval); err != nil {
		return err
	}
	writeErr := write()
	return errors.Join(writeErr, lock.Unlock())
}
