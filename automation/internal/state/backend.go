// Package state knows where a fleet stores things: its Pulumi stacks, its run record, its keys and its logs.
package state

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/engine"
	"github.com/fluxfleet/fluxfleet/automation/internal/state/record"
	"github.com/fluxfleet/fluxfleet/internal/address"
	"github.com/fluxfleet/fluxfleet/internal/environ"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/store"
	"github.com/fluxfleet/fluxfleet/internal/textfile"
)

const (
	// localFolder is created beside the fleet file.
	localFolder = ".fluxfleet"
	// passphraseFile, in localFolder, holds the generated passphrase of a backend that is a folder.
	passphraseFile = "key"
)

// Backend is the Pulumi backend of one fleet, together with the folder beside its fleet file.
type Backend struct {
	fleet  *fleet.Fleet
	env    environ.Vars
	pulumi engine.Pulumi
	// localDir is the absolute path of localFolder.
	localDir string
	// stateDir is the backend's folder. It is empty if the backend is a bucket or a service.
	stateDir string

	// record is nil until OpenRecord.
	record *record.Record
	stores *openStores
	// serviceKey holds the fingerprint key once it has been read from Pulumi Cloud.
	serviceKey *atomic.Pointer[[]byte]
}

// NewBackend returns a fleet's backend. It reads and writes nothing.
func NewBackend(f *fleet.Fleet, env environ.Vars, pulumi engine.Pulumi) (*Backend, error) {
	dir, err := filepath.Abs(f.Dir)
	if err != nil {
		return nil, err
	}
	b := &Backend{
		fleet: f, env: env, pulumi: pulumi, localDir: filepath.Join(dir, localFolder),
		stores: &openStores{buckets: map[string]*store.Bucket{}}, serviceKey: new(atomic.Pointer[[]byte]),
	}
	if path, isFolder := folderOf(dir, f.Backend); isFolder {
		b.stateDir = path
	} else if f.Backend == "" {
		b.stateDir = b.localDir
	}
	return b, nil
}

// WithFleet returns the backend for a newer description of the fleet, which must store its state in the same places.
func (b *Backend) WithFleet(f *fleet.Fleet) (*Backend, error) {
	old := b.fleet
	if f.Name != old.Name || f.Backend != old.Backend || f.Organization != old.Organization || f.Record != old.Record || f.Dir != old.Dir {
		return nil, problem.Errorf("the name, backend, organization, record or folder of the fleet %s has changed; change it back, or restart", old.Name)
	}
	updated := *b
	updated.fleet = f
	return &updated, nil
}

// Exists reports whether the backend can be read without Pulumi creating it first.
func (b *Backend) Exists() bool {
	return b.stateDir == "" || exists(filepath.Join(b.stateDir, ".pulumi"))
}

// isShared reports whether other machines may use the backend too.
func (b *Backend) isShared() bool { return b.stateDir != b.localDir }

// isService reports whether the backend is Pulumi Cloud.
func (b *Backend) isService() bool { return address.IsPulumiService(b.fleet.Backend) }

// Engine returns the engine for reading the fleet's stacks.
func (b *Backend) Engine() engine.Engine { return b.pulumi.Project(b.engineConfig()) }

// EngineFor returns the engine for changing the fleet's stacks. Its processes are marked with owner, and get
// grace to finish when they are interrupted.
func (b *Backend) EngineFor(owner string, grace time.Duration) engine.Engine {
	config := b.engineConfig()
	config.Owner = owner
	config.Grace = grace
	return b.pulumi.Project(config)
}

func (b *Backend) engineConfig() engine.Config {
	config := engine.Config{
		Project: b.fleet.Name, Backend: b.fleet.Backend, Organization: b.fleet.Organization,
		SecretsProvider: b.fleet.SecretsProvider, Env: b.env,
	}
	if b.stateDir != "" {
		config.Backend = folderURL(b.stateDir)
	}
	if path := filepath.Join(b.localDir, passphraseFile); exists(path) {
		config.PassphraseFile = path
	}
	return config
}

// Check reports the problems that would prevent the state from being written, or from being read again later.
// inUse says that the fleet has been rolled out before.
func (b *Backend) Check(inUse bool) error {
	var problems problem.List
	ciProblems := b.checkCI()
	switch {
	case strings.ContainsAny(b.stateDir, "?#%"):
		problems.Add(problem.Path{"backend"}, "Pulumi cannot keep state in %s, whose path holds ?, # or %%; name another folder, as file://PATH", b.stateDir)
	case ciProblems != nil:
		return ciProblems
	case !b.lacksPassphrase():
	case b.stateDir == "":
		problems.Add(problem.Path{"backend"}, "nothing encrypts the secrets in this backend; give secretsProvider, or set PULUMI_CONFIG_PASSPHRASE")
	case inUse || b.hasStacks():
		problems.Add(nil, "the state's key is missing; set PULUMI_CONFIG_PASSPHRASE as before, or restore %s", filepath.Join(b.localDir, passphraseFile))
	}
	return problems.Err()
}

// Prepare creates the folders that are missing and, for a new backend in a folder, a passphrase.
func (b *Backend) Prepare(ctx context.Context) error {
	// This file comes first, so that Git never sees a key.
	if err := b.createLocalFile(ctx, ".gitignore", []byte("*\n")); err != nil {
		return err
	}
	// With existing stacks, a new passphrase would override the one that encrypts them.
	if b.lacksPassphrase() && b.stateDir != "" && !b.hasStacks() {
		if err := b.createLocalFile(ctx, passphraseFile, []byte(rand.Text()+rand.Text())); err != nil {
			return err
		}
	}
	return os.MkdirAll(cmp.Or(b.stateDir, b.localDir), 0o700)
}

// createLocalFile creates a file in the local folder, unless it exists.
func (b *Backend) createLocalFile(ctx context.Context, name string, content []byte) error {
	if exists(filepath.Join(b.localDir, name)) {
		return nil
	}
	err := store.Folder(b.localDir).Create(ctx, name, content)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("cannot prepare %s: %w", b.localDir, err)
	}
	return nil
}

// hasStacks reports whether a backend that is a folder holds any of the fleet's stacks.
func (b *Backend) hasStacks() bool {
	entries, _ := os.ReadDir(filepath.Join(b.stateDir, ".pulumi", "stacks", b.fleet.Name))
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return strings.HasSuffix(entry.Name(), ".json") })
}

// SaveLog stores Pulumi's output from a stack's latest operation, and returns the file's path.
func (b *Backend) SaveLog(stack, text string) (string, error) {
	path := filepath.Join(b.localDir, "logs", b.fleet.Name, stack+".log")
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	return path, os.WriteFile(path, []byte(text), 0o600)
}

// folderOf returns the absolute path that a file:// URL names. A relative one starts from dir.
func folderOf(dir, address string) (path string, isFolder bool) {
	path, isFolder = strings.CutPrefix(address, "file://")
	if !isFolder {
		return "", false
	}
	path, _, _ = strings.Cut(path, "?")
	return textfile.Abs(dir, path+"/"), true
}

// folderURL returns the URL with which Pulumi opens a backend in a folder.
func folderURL(dir string) string {
	// A crash can leave a stack's metadata file empty, which would make the stack unreadable.
	return "file://" + filepath.ToSlash(dir) + "?metadata=skip"
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
