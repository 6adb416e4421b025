package markers

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Write writes files to disk. It first writes all of them to temporary files next to their targets, and then
// renames those. A full disk therefore changes no file, and no reader sees a partly written one.
func Write(files []File) error {
	var temporaries, targets []string
	defer func() {
		for _, temporary := range temporaries {
			os.Remove(temporary)
		}
	}()
	for _, f := range files {
		target := f.Path
		if linked, err := filepath.EvalSymlinks(target); err == nil {
			target = linked
		}
		temporary := filepath.Join(filepath.Dir(target), ".markers-"+rand.Text())
		temporaries = append(temporaries, temporary)
		targets = append(targets, target)
		if err := writeTemporary(temporary, cmp.Or(f.Replaces, target), f.Text); err != nil {
			if cause, is := errors.AsType[*os.PathError](err); is {
				err = cause.Err
			}
			return fmt.Errorf("cannot write %s: %w; no file was changed", f.Path, err)
		}
	}
	for i, f := range files {
		if err := os.Rename(temporaries[0], targets[i]); err != nil {
			return fmt.Errorf("cannot replace %s: %w; %d of %d files were written, so correct that and run this again", f.Path, errors.Unwrap(err), i, len(files))
		}
		temporaries = temporaries[1:]
		if f.Replaces != "" {
			if err := os.Remove(f.Replaces); err != nil {
				return err
			}
		}
	}
	return nil
}

// writeTemporary writes a temporary file with the permissions of the file that it will replace.
func writeTemporary(temporary, replaced, text string) error {
	old, err := os.Stat(replaced)
	switch {
	case err != nil:
		return os.WriteFile(temporary, []byte(text), 0o666)
	case !old.Mode().IsRegular():
		return errors.New("it is not a regular file")
	}
	if err := os.WriteFile(temporary, []byte(text), 0o600); err != nil {
		return err
	}
	return os.Chmod(temporary, old.Mode().Perm())
}
