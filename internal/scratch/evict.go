package scratch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

// blockBytes is the least that a file takes on disk. Counting it also bounds the number of entries.
const blockBytes = 4096

// entryName matches the files that eviction may remove. Anything else in the folder is not the cache's.
var entryName = regexp.MustCompile(`^[0-9a-f]{64}$`)

var errNoRoom = errors.New("the entry does not fit in the cache")

// makeRoom accounts for more bytes in an entry that keeps some, and evicts other entries if necessary. The caller holds
// the lock. The file "usage" holds a running total, so that most writes need not list the folder. It is raised before each
// write, so a kill can only leave it too high, which the next eviction corrects.
func (c Cache) makeRoom(e entry, kept, added int64) error {
	added = max(added, blockBytes)
	if kept+added > c.MaxBytes {
		return errNoRoom
	}
	usagePath := filepath.Join(e.dir(), usageName)
	var used int64
	text, _ := os.ReadFile(usagePath)
	_, err := fmt.Sscanf(string(text), "%d bytes", &used)
	if err != nil || used < 0 || used > c.MaxBytes-added {
		// Freeing a tenth more than is needed keeps a full cache from being listed on every write.
		used, err = evict(e, c.MaxBytes-c.MaxBytes/10-added)
		if err != nil {
			return err
		}
	}
	if used+added > c.MaxBytes {
		return errNoRoom
	}
	return os.WriteFile(usagePath, fmt.Appendf(nil, "%d bytes\n", used+added), 0o600)
}

// evict removes the least recently used entries other than keep until at most limit bytes are left, and returns how many are.
func evict(keep entry, limit int64) (used int64, err error) {
	listed, err := os.ReadDir(keep.dir())
	if err != nil {
		return 0, err
	}
	var files []fs.FileInfo
	for _, item := range listed {
		info, err := os.Lstat(filepath.Join(keep.dir(), item.Name())) // on Windows, a listing has stale sizes for open files
		if err == nil && entryName.MatchString(item.Name()) {
			files = append(files, info)
			used += max(info.Size(), blockBytes)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for _, file := range files {
		path := filepath.Join(keep.dir(), file.Name())
		// Windows refuses to remove a file that is open. Elsewhere, its readers keep it until they close it.
		if used > limit && path != keep.path && os.Remove(path) == nil {
			used -= max(file.Size(), blockBytes)
		}
	}
	return used, nil
}
