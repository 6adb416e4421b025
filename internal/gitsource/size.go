package gitsource

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// The limits of a download and of a checkout.
const (
	// MaxDownloadBytes limits the compressed size of one download.
	MaxDownloadBytes = 2 << 30
	// MaxObjects limits the number of Git objects (commits, trees and blobs) in one download.
	MaxObjects = 5_000_000
	// MaxCheckoutBytes limits the total size of a commit's files, and the size of any one file in a download.
	MaxCheckoutBytes = 2 << 30
	// MaxCheckoutEntries limits the number of files and folders in a commit.
	MaxCheckoutEntries = 500_000

	// maxMetadataBytes limits the size of a commit, tag or tree object, which go-git decodes in memory.
	maxMetadataBytes = 16 << 20
	// maxLinkBytes is Linux's PATH_MAX.
	maxLinkBytes = 4096
)

// ErrTooLarge is matched by the errors of a download or a checkout that is over a limit.
var ErrTooLarge = errors.New("the repository is too large")

func tooLarge(format string, args ...any) error {
	return fmt.Errorf("%w: %s; keep the manifests in a smaller repository, or publish them as an OCI artifact", ErrTooLarge, fmt.Sprintf(format, args...))
}

// copyDownload copies a download, and fails once it is over a limit in bytes.
func copyDownload(to io.Writer, from io.Reader, limit int64) error {
	copied, err := io.Copy(to, io.LimitReader(from, limit+1))
	if err == nil && copied > limit {
		return tooLarge("its download is over the limit of %d MiB", limit>>20)
	}
	return err
}

// Fits downloads a commit's files, and reports whether they are within the given number of files and folders, and the given
// total size. It fails with ErrNoCommit if the clone lacks the commit.
func (c *Clone) Fits(ctx context.Context, hash string, entries int, bytes int64) (fits bool, err error) {
	err = c.run(func() error {
		fits, err = c.fits(ctx, plumbing.NewHash(hash), entries, bytes)
		return err
	})
	return fits, err
}

// fits stops counting at a limit, because a small repository can refer to the same tree a billion times.
func (c *Clone) fits(ctx context.Context, hash plumbing.Hash, entries int, bytes int64) (bool, error) {
	if err := c.fetchFiles(ctx, hash); err != nil {
		return false, err
	}
	commit, err := c.store.commit(hash)
	if err != nil {
		return false, err
	}
	for folders := []plumbing.Hash{commit.TreeHash}; len(folders) > 0; folders = folders[1:] {
		tree, err := object.GetTree(c.store, folders[0])
		if err != nil {
			return false, fmt.Errorf("reading the tree %s of commit %s: %w", folders[0], hash, err)
		}
		for _, entry := range tree.Entries {
			entries--
			switch entry.Mode {
			case filemode.Submodule:
			case filemode.Dir:
				folders = append(folders, entry.Hash)
			default:
				size, err := c.store.EncodedObjectSize(entry.Hash)
				if err != nil {
					return false, fmt.Errorf("reading the file %q of commit %s: %w", entry.Name, hash, err)
				}
				bytes -= size
			}
		}
		if entries < 0 || bytes < 0 {
			return false, nil
		}
	}
	return true, nil
}
