package markers

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/fluxfleet/fluxfleet/internal/problem"
)

const (
	maxBytes = 128 << 20
	utf8BOM  = "\ufeff"
)

// File is a file or stream of manifests, in YAML or JSON.
type File struct {
	// Path is where the file is.
	Path string
	// Text is its content in UTF-8, with the line endings and byte-order mark that it was saved with.
	Text string
	// Replaces is the path of a file that is removed once this one is written.
	Replaces string

	// inFolder is the path relative to the folder that the user named. It is empty if the user named the file itself.
	inFolder string
	isStream bool
	wasUTF16 bool
}

// ReadStream reads manifests from a stream, such as standard input. The name identifies the stream in messages.
func ReadStream(name string, r io.Reader) (File, error) {
	f, err := read(name, r)
	f.isStream = true
	return f, err
}

func read(name string, r io.Reader) (File, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxBytes+1))
	if err != nil {
		return File{}, err
	}
	if len(data) > maxBytes {
		return File{}, tooLarge(name)
	}
	text := data
	if !bytes.HasPrefix(data, []byte(utf8BOM)) {
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	return File{Path: name, Text: string(text), wasUTF16: !bytes.Equal(text, data)}, err
}

func tooLarge(name string) error {
	return problem.List{{File: name, Message: fmt.Sprintf("larger than the limit of %d MiB; split it", maxBytes>>20)}}
}

// Read reads the given files and, from the given folders, every file that may contain manifests or markers. Inside
// a folder it does not follow symbolic links, and it skips .git.
func Read(paths ...string) ([]File, error) {
	r := reader{seen: map[string]bool{}}
	for _, root := range paths {
		real, err := filepath.EvalSymlinks(root)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, problem.Errorf("there is no file or folder %s; correct the path", root)
		}
		if err != nil {
			return nil, err
		}
		real, err = filepath.Abs(real)
		if err != nil {
			return nil, err
		}
		if err := r.readTree(root, real); err != nil {
			return nil, err
		}
	}
	return r.files, nil
}

type reader struct {
	files []File
	seen  map[string]bool
}

func (r *reader) readTree(root, real string) error {
	return filepath.WalkDir(real, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && entry.Name() == ".git":
			return fs.SkipDir
		case entry.IsDir() || r.seen[path] || path != real && !entry.Type().IsRegular():
			return nil
		}
		r.seen[path] = true
		inFolder := strings.TrimLeft(strings.TrimPrefix(path, real), string(filepath.Separator))
		f, err := readFile(filepath.Join(root, inFolder))
		f.inFolder = inFolder
		isRequired := inFolder == "" || isManifest(path)
		if err != nil && isRequired {
			return err
		}
		if err == nil && (isRequired || strings.Contains(f.Text, markerKey)) {
			r.files = append(r.files, f)
		}
		return nil
	})
}

func readFile(path string) (File, error) {
	file, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() > maxBytes {
		return File{}, tooLarge(path)
	}
	return read(path, file)
}

// FluxReads reports whether Flux looks for markers in a file of this name.
func FluxReads(path string) bool {
	return filepath.Ext(path) == ".yaml" || filepath.Ext(path) == ".yml" || filepath.Base(path) == "Kustomization"
}

func isJSON(path string) bool { return strings.EqualFold(filepath.Ext(path), ".json") }

func isManifest(path string) bool {
	return FluxReads(path) || FluxReads(strings.ToLower(path)) || isJSON(path)
}

// holdsManifests reports whether the user named the file explicitly, or its name is that of a manifest.
func (f *File) holdsManifests() bool { return f.inFolder == "" || isManifest(f.Path) }

// stem returns the file's path in its folder without the extension, which is the same before and after conversion
// to YAML.
func (f *File) stem() string { return strings.TrimSuffix(f.inFolder, filepath.Ext(f.inFolder)) }

// lineEnd returns the file's line ending, judged by its first line.
func (f *File) lineEnd() string {
	if first, _, _ := strings.Cut(f.Text, "\n"); strings.HasSuffix(first, "\r") {
		return "\r\n"
	}
	return "\n"
}
