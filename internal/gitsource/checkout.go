package gitsource

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// Checkout writes a commit's files into an empty folder, and never outside it, whatever their names. A commit that exceeds
// MaxCheckoutEntries or MaxCheckoutBytes fails with ErrTooLarge before anything is written, and one that the clone lacks
// with ErrNoCommit.
func (c *Clone) Checkout(ctx context.Context, hash, dir string) error {
	isRetry := false
	return c.run(func() error {
		if isRetry {
			if err := emptyFolder(dir); err != nil {
				return err
			}
		}
		isRetry = true
		return c.checkout(ctx, plumbing.NewHash(hash), dir)
	})
}

func emptyFolder(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
	}
	return err
}

func (c *Clone) checkout(ctx context.Context, hash plumbing.Hash, dir string) error {
	fits, err := c.fits(ctx, hash, MaxCheckoutEntries, MaxCheckoutBytes)
	if err != nil {
		return err
	}
	if !fits {
		return tooLarge("commit %.12s is over the limit of %d files and folders or %d MiB", hash, MaxCheckoutEntries, MaxCheckoutBytes>>20)
	}
	commit, err := c.store.commit(hash)
	if err != nil {
		return err
	}
	tree, err := commit.Tree()
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	walker := object.NewTreeWalker(tree, true, nil)
	defer walker.Close()
	for {
		name, entry, err := walker.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := c.writeEntry(root, name, entry); err != nil {
			return fmt.Errorf("checking out %q: %w", name, err)
		}
	}
}

func (c *Clone) writeEntry(root *os.Root, name string, entry object.TreeEntry) error {
	if entry.Mode == filemode.Dir || entry.Mode == filemode.Submodule {
		return nil
	}
	if err := root.MkdirAll(path.Dir(name), 0o700); err != nil {
		return err
	}
	if entry.Mode == filemode.Symlink {
		return c.writeLink(root, name, entry.Hash)
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	copyErr := c.store.Copy(file, entry.Hash)
	closeErr := file.Close()
	return errors.Join(copyErr, closeErr)
}

func (c *Clone) writeLink(root *os.Root, name string, hash plumbing.Hash) error {
	size, err := c.store.EncodedObjectSize(hash)
	if err != nil {
		return err
	}
	if size > maxLinkBytes {
		return fmt.Errorf("the link's target is longer than %d bytes; correct the link, or remove it", maxLinkBytes)
	}
	var target strings.Builder
	if err := c.store.Copy(&target, hash); err != nil {
		return err
	}
	return root.Symlink(target.String(), name)
}
