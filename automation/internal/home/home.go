// Package home knows where a fleet keeps its state, its record and its keys.
package home

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/engine"
	"github.com/fluxfleet/fluxfleet/internal/environ"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/store"
	"github.com/fluxfleet/fluxfleet/internal/textfile"
)

const (
	folderName      = ".fluxfleet"
	passphraseFile  = "key"
	fingerprintFile = "fingerprint-key"
)

// Home is one fleet's places. Making one writes nothing.
type Home struct {
	fleet *fleet.Fleet
	// local is the folder beside the fleet file.
	local string
	// state is the backend's folder, if it is one.
	state string
	env   environ.Vars
}

// Of returns a fleet's home.
func Of(f *fleet.Fleet, env environ.Vars) (*Home, error) {
	dir, err := filepath.Abs(f.Dir)
	h := &Home{fleet: f, local: filepath.Join(dir, folderName), env: env}
	if path, isFolder := strings.CutPrefix(f.Backend, "file://"); isFolder {
		path, _, _ = strings.Cut(path, "?")
		h.state = textfile.Abs(dir, path+"/")
	} else if f.Backend == "" {
		h.state = h.local
	}
	return h, err
}

// Record returns the store of the fleet's record, which lies with the state wherever it can.
func (h *Home) Record(ctx context.Context) (store.Store, error) {
	if store.IsBucket(h.fleet.Backend) {
		return store.OpenBucket(ctx, h.fleet.Backend, folderName+"/fleets/"+h.fleet.Name)
	}
	return store.Folder(filepath.Join(cmp.Or(h.state, h.local), "fleets", h.fleet.Name)), nil
}

// HasBackend reports whether the backend can be asked without making it first.
func (h *Home) HasBackend() bool { return h.state == "" || exists(filepath.Join(h.state, ".pulumi")) }

// Engine returns the settings for the fleet's own stacks.
func (h *Home) Engine() engine.Config {
	config := engine.Config{Project: h.fleet.Name, Backend: h.fleet.Backend, SecretsProvider: h.fleet.SecretsProvider, Env: h.env}
	if h.state != "" {
		// A crash can leave the metadata file empty, and the stack then unreadable.
		config.Backend = "file://" + filepath.ToSlash(h.state) + "?metadata=skip"
	}
	if path := filepath.Join(h.local, passphraseFile); exists(path) {
		config.PassphraseFile = path
	}
	return config
}

// HasAmbientPassphrase reports whether the environment gives Pulumi a passphrase.
func (h *Home) HasAmbientPassphrase() bool {
	_, set := h.env.Lookup("PULUMI_CONFIG_PASSPHRASE") // an empty one counts
	return set || h.env.Get("PULUMI_CONFIG_PASSPHRASE_FILE") != ""
}

func (h *Home) lacksPassphrase() bool {
	isService := strings.HasPrefix(h.fleet.Backend, "https://") || strings.HasPrefix(h.fleet.Backend, "http://")
	usesPassphrase := h.fleet.SecretsProvider == "passphrase" || h.fleet.SecretsProvider == "" && !isService
	return usesPassphrase && !h.HasAmbientPassphrase() && h.Engine().PassphraseFile == ""
}

// Check reports what would keep the state from being written, or from being read again. inUse says
// that the fleet already has stacks.
func (h *Home) Check(inUse bool) error {
	var problems problem.List
	switch {
	case h.state != "" && strings.ContainsAny(h.state, "?#%"):
		problems.Add(problem.Path{"backend"}, "Pulumi cannot keep state in %s, whose path holds ?, # or %%; name another folder, as file://PATH", h.state)
	case h.fleet.Backend == "" && !slices.Contains([]string{"", "0", "false"}, strings.ToLower(h.env.Get("CI"))):
		problems.Add(nil, "CI is set, and state in %s would vanish with the runner; name a backend, such as s3://bucket, or file://PATH for a folder that is kept", folderName)
	case !h.lacksPassphrase():
	case h.state == "":
		problems.Add(problem.Path{"backend"}, "nothing encrypts the secrets in this backend; give secretsProvider, or set PULUMI_CONFIG_PASSPHRASE")
	case inUse || h.hasStacks():
		problems.Add(nil, "the state's key is missing; set PULUMI_CONFIG_PASSPHRASE as before, or restore %s", filepath.Join(h.local, passphraseFile))
	}
	return problems.Err()
}

// Prepare makes the folders and keys that are missing.
func (h *Home) Prepare(ctx context.Context) error {
	files := [][2]string{{".gitignore", "*\n"}} // first, so Git never sees a key
	// A new key would win over the passphrase that existing stacks were made with.
	if h.lacksPassphrase() && h.state != "" && !h.hasStacks() {
		files = append(files, [2]string{passphraseFile, rand.Text() + rand.Text()})
	}
	for _, file := range files {
		if exists(filepath.Join(h.local, file[0])) {
			continue
		}
		if err := store.Folder(h.local).Create(ctx, file[0], []byte(file[1])); err != nil && !errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("cannot prepare %s: %w", h.local, err)
		}
	}
	return os.MkdirAll(cmp.Or(h.state, h.local), 0o700)
}

func (h *Home) hasStacks() bool {
	entries, _ := os.ReadDir(filepath.Join(h.state, ".pulumi", "stacks", h.fleet.Name))
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return strings.HasSuffix(entry.Name(), ".json") })
}

// IsShared reports whether the state lies where other machines may work on it too.
func (h *Home) IsShared() bool { return h.state != h.local }

// keyFile has a name for each shared state, since the key is that state's.
func (h *Home) keyFile() string {
	if !h.IsShared() {
		return fingerprintFile
	}
	return fmt.Sprintf("%s-%.4x", fingerprintFile, sha256.Sum256([]byte(h.fleet.Name+" "+h.fleet.Backend)))
}

// FingerprintKey returns this machine's copy of the key of the stacks' fingerprints, which hash
// secrets, or nil.
func (h *Home) FingerprintKey() ([]byte, error) {
	key, err := os.ReadFile(filepath.Join(h.local, h.keyFile()))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return key, err
}

// KeepFingerprintKey makes that copy, unless there is one.
func (h *Home) KeepFingerprintKey(ctx context.Context, key []byte) error {
	if exists(filepath.Join(h.local, h.keyFile())) {
		return nil
	}
	if err := store.Folder(h.local).Create(ctx, h.keyFile(), key); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// Log keeps Pulumi's output from a stack's latest operation, and returns the file's path.
func (h *Home) Log(stack, text string) (string, error) {
	path := filepath.Join(h.local, "logs", h.fleet.Name, stack+".log")
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	return path, os.WriteFile(path, []byte(text), 0o600)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
