package scratch

import (
	"fmt"
	"os"
	"path/filepath"
)

// CacheVariable is the environment variable that sets the download cache folder. The default is in the user's
// cache directory.
const CacheVariable = "FLUXFLEET_CACHE_DIR"

// CacheDir creates and returns a folder in the download cache, which outlives the process.
func CacheDir(names ...string) (string, error) {
	root := os.Getenv(CacheVariable)
	if root == "" {
		userCache, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("%w; set %s", err, CacheVariable)
		}
		root = filepath.Join(userCache, "fluxfleet")
	}
	dir := filepath.Join(root, filepath.Join(names...))
	return dir, os.MkdirAll(dir, 0o755)
}
