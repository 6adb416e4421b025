// Package engine runs Pulumi operations: one operation on one stack, as one pulumi process.
//
// Pulumi and Engine are the seam between the driver and Pulumi. CLI is the real implementation, and package
// fakepulumi has the one that fast tests use.
package engine

import (
	"context"
	"encoding/json"
	"io"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/internal/environ"
)

// Pulumi is an installation of Pulumi on this machine. It is safe for concurrent use.
type Pulumi interface {
	// Project returns the engine for the stacks of one project in one backend.
	Project(config Config) Engine
	// Version returns the version that is on PATH, or "" if there is none. It installs nothing.
	Version() (string, error)
	// HasPlugin reports whether a version of a provider is installed.
	HasPlugin(name, version string) bool
	// Warm does the start-up work of the first operation ahead of time. It installs nothing.
	Warm(ctx context.Context)
	// KillOrphans kills the processes that were started for a Config.Owner, and removes their files. They
	// outlive an owner that was killed, and could still be writing.
	KillOrphans(owner string)
}

// Engine runs operations on the stacks of one project. It is safe for concurrent use on different stacks. An
// operation on a stack that does not exist returns ErrNoStack, unless it says otherwise.
type Engine interface {
	// Up updates a stack to what its program registers, and reports whether that changed anything.
	Up(ctx context.Context, u Update) (changed bool, err error)
	// CheckCanExclude returns an error if this installation of Pulumi is too old for Update.Exclude.
	CheckCanExclude(ctx context.Context) error
	// Preview reports whether Up would change a stack's resources. It changes nothing.
	Preview(ctx context.Context, u Update) (changes bool, err error)
	// PrecreateStack creates a stack that is probably missing, which saves its first update a failed attempt.
	// It ignores failures, because that update meets and reports them.
	PrecreateStack(ctx context.Context, stack string)
	// Remove deletes a stack's state, and leaves its resources in place. A missing stack is not an error.
	Remove(ctx context.Context, stack string) error
	// Unlock removes a stack's locks, whoever holds them. A stack without locks is not an error.
	Unlock(ctx context.Context, stack string) error

	// Resources reads a stack's state without decrypting it. Like the other reads, it also takes the fully
	// qualified name of another project's stack.
	Resources(ctx context.Context, stack string) ([]Resource, error)
	// PlainOutputs reads a stack's outputs without decrypting them. An output that holds a secret is nil.
	PlainOutputs(ctx context.Context, stack string) (Outputs, error)
	// SecretOutputs reads a stack's outputs, and decrypts them.
	SecretOutputs(ctx context.Context, stack string) (Outputs, error)
	// KeyURL returns the cloud key that encrypts a stack's secrets, or "" if they are encrypted in another way.
	KeyURL(ctx context.Context, stack string) (string, error)
	// Ping checks that the backend can be read, and that the caller belongs to Config.Organization.
	Ping(ctx context.Context) error
}

// Config says where a project's stacks are stored, and how its operations run.
type Config struct {
	Project string
	Backend string
	// Organization owns the stacks whose names give none. By default, Pulumi Cloud uses the caller's default
	// organization or personal account.
	Organization    string
	SecretsProvider string
	// PassphraseFile, if set, replaces any passphrase in the environment.
	PassphraseFile string
	// Env overrides variables of the process's environment.
	Env environ.Vars
	// Owner marks the processes that are started, so that Pulumi.KillOrphans can find them.
	Owner string
	// Grace is how long an interrupted operation may take to finish before it is killed.
	Grace time.Duration
}

// Update is one `pulumi up`.
type Update struct {
	Stack   string
	Program pulumi.RunFunc
	// Prepare, if set, runs while Pulumi starts, and has ended when Up returns. The program runs only once it has
	// succeeded. If it fails, Up changes no resource, and returns its error.
	Prepare func() error
	// Plugins are the versions of the providers that the program needs, by name.
	Plugins map[string]string
	// Env overrides variables of Config.Env for this operation and its providers.
	Env environ.Vars
	// Exclude holds the URNs of resources that the update leaves as they are, although the program does not register them.
	Exclude []string
	// Refresh reads each resource first, so that the update reverts manual changes.
	Refresh bool
	// Recover says that the previous update may have crashed, and left pending operations.
	Recover bool
	// SkipCheckpoints stores the state only at the end, and not twice for each resource. If Pulumi is killed, the state has
	// nothing of the update. So it is only for resources that the next update adopts.
	SkipCheckpoints bool
	// Create creates the stack if it does not exist.
	Create bool
	// Timeout limits the update, from the end of Prepare. The default is 1h.
	Timeout time.Duration
	// Log receives Pulumi's own output.
	Log io.Writer
	// Warn, if set, is called after the update with each warning of fluxfleet's components.
	Warn func(string)
}

// Outputs are a stack's outputs as JSON, by name.
type Outputs map[string]json.RawMessage

// Resource is one entry of a stack's state. Its secrets are still encrypted.
type Resource struct {
	URN      resource.URN
	Type, ID string
	// Custom is false for a component, and for the stack itself.
	Custom  bool
	Outputs Outputs
}
