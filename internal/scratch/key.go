package scratch

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"os"
	"path/filepath"
	"sync"

	"github.com/rogpeppe/go-internal/lockedfile"
)

// KeyVariable is the environment variable that sets the key of the confidential caches. The default is a random key
// in the user's configuration directory.
const KeyVariable = "FLUXFLEET_CACHE_KEY"

// minKeyLength tells a stored key from the remains of an interrupted write.
const minKeyLength = 26

// processKey serves where no key can be stored. A portal or a worker then still reads what it has written itself.
var processKey = sync.OnceValue(rand.Text)

// cacheKey returns the user's key. It is kept outside the cache directory, so that a copy of that directory, such as
// one that a CI system saves, is of no use without it.
func cacheKey() []byte {
	if key := os.Getenv(KeyVariable); key != "" {
		return []byte(key)
	}
	key, err := storedKey()
	if err != nil {
		return []byte(processKey())
	}
	return key
}

// storedKey reads the user's key file, and creates it if necessary.
func storedKey() ([]byte, error) {
	config, err := os.UserConfigDir()
	if err != nil {
		return nil, err
	}
	path := filepath.Join(config, "fluxfleet", "cache-key")
	key, _ := lockedfile.Read(path)
	if len(key) >= minKeyLength {
		return key, nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	// Transform would create the file readable by all.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	if err := file.Close(); err != nil {
		return nil, err
	}
	err = lockedfile.Transform(path, func(existing []byte) ([]byte, error) {
		key = existing // another process may have been first
		if len(key) < minKeyLength {
			key = []byte(rand.Text())
		}
		return key, nil
	})
	return key, err
}

// derive returns a key of 32 bytes for one purpose.
func derive(secret []byte, purpose string) []byte {
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte(purpose))
	return mac.Sum(nil)
}
