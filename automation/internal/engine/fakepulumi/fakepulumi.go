// Package fakepulumi is a stand-in for Pulumi in fast tests. It runs the real programs, with mocks in place of the
// providers, and keeps the stacks in memory. Outputs that a provider would compute stay unknown, and it reports
// no change to a resource other than that of its inputs.
package fakepulumi

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/fluxfleet/fluxfleet/automation/internal/engine"
)

// Resource is a resource that a program registered, other than a component or a provider.
type Resource struct {
	Type, Name string
	// Inputs are the resource's inputs, with secrets in plain text.
	Inputs map[string]any
}

// Pulumi implements engine.Pulumi. It is safe for concurrent use.
type Pulumi struct {
	// apply plays the providers.
	apply func(ctx context.Context, update engine.Update, resources []Resource) error

	mu sync.Mutex
	// stacks are by their backend and fully qualified name.
	stacks map[[2]string]*stack
}

// stack is the state of one stack.
type stack struct {
	resources []Resource
	// inputs is a digest of the resources' inputs.
	inputs  [sha256.Size]byte
	outputs map[string]output
}

type output struct {
	value    json.RawMessage
	isSecret bool
}

// New returns a Pulumi without stacks. Each update calls apply with the resources that the stack is to have, and fails if
// that does.
func New(apply func(ctx context.Context, update engine.Update, resources []Resource) error) *Pulumi {
	return &Pulumi{apply: apply, stacks: map[[2]string]*stack{}}
}

// Project implements engine.Pulumi.
func (p *Pulumi) Project(config engine.Config) engine.Engine {
	return project{pulumi: p, config: config}
}

// Version implements engine.Pulumi.
func (*Pulumi) Version() (string, error) { return "fake", nil }

// HasPlugin reports that every provider is installed.
func (*Pulumi) HasPlugin(string, string) bool { return true }

// Warm does nothing, because no process is started.
func (*Pulumi) Warm(context.Context) {}

// KillOrphans does nothing, because no process is started.
func (*Pulumi) KillOrphans(string) {}

// project implements engine.Engine.
type project struct {
	pulumi *Pulumi
	config engine.Config
}

func (p project) key(name string) [2]string {
	if !strings.Contains(name, "/") {
		name = cmp.Or(p.config.Organization, "organization") + "/" + p.config.Project + "/" + name
	}
	return [2]string{p.config.Backend, name}
}

func (p project) load(name string) (*stack, error) {
	p.pulumi.mu.Lock()
	defer p.pulumi.mu.Unlock()
	if found := p.pulumi.stacks[p.key(name)]; found != nil {
		return found, nil
	}
	return nil, engine.ErrNoStack
}

// store replaces a stack's state. It also creates the folder .pulumi in a backend that is a folder, as Pulumi does.
func (p project) store(name string, state *stack) error {
	p.pulumi.mu.Lock()
	defer p.pulumi.mu.Unlock()
	p.pulumi.stacks[p.key(name)] = state
	if backend, err := url.Parse(p.config.Backend); err == nil && backend.Scheme == "file" {
		return os.MkdirAll(filepath.Join(backend.Path, ".pulumi"), 0o700)
	}
	return nil
}

func (p project) Up(ctx context.Context, u engine.Update) (bool, error) {
	if u.Prepare != nil {
		if err := u.Prepare(); err != nil {
			return false, err
		}
	}
	if u.Create {
		p.PrecreateStack(ctx, u.Stack)
	}
	before, err := p.load(u.Stack)
	if err != nil {
		return false, err
	}
	after, err := run(ctx, p.config.Project, u, before)
	if err != nil {
		return false, err
	}
	if err := p.pulumi.apply(ctx, u, after.resources); err != nil {
		return false, err
	}
	return after.inputs != before.inputs, p.store(u.Stack, after)
}

func (p project) Preview(ctx context.Context, u engine.Update) (bool, error) {
	before, err := p.load(u.Stack)
	if err != nil {
		return false, err
	}
	after, err := run(ctx, p.config.Project, u, before)
	if err != nil {
		return false, err
	}
	return after.inputs != before.inputs, nil
}

func (project) CheckCanExclude(context.Context) error { return nil }

func (p project) PrecreateStack(_ context.Context, name string) {
	if _, err := p.load(name); err != nil {
		_ = p.store(name, new(stack)) // the update reports a folder that cannot be created
	}
}

func (p project) Remove(_ context.Context, name string) error {
	p.pulumi.mu.Lock()
	defer p.pulumi.mu.Unlock()
	delete(p.pulumi.stacks, p.key(name))
	return nil
}

func (p project) Unlock(_ context.Context, name string) error {
	_, err := p.load(name)
	return err
}

func (p project) Resources(_ context.Context, name string) ([]engine.Resource, error) {
	found, err := p.load(name)
	if err != nil {
		return nil, err
	}
	var resources []engine.Resource
	for _, r := range found.resources {
		resources = append(resources, engine.Resource{URN: r.urn(), Type: r.Type, ID: r.id(), Custom: true})
	}
	return resources, nil
}

func (p project) PlainOutputs(_ context.Context, name string) (engine.Outputs, error) {
	return p.outputs(name, false)
}

func (p project) SecretOutputs(_ context.Context, name string) (engine.Outputs, error) {
	return p.outputs(name, true)
}

func (p project) outputs(name string, showSecrets bool) (engine.Outputs, error) {
	found, err := p.load(name)
	if err != nil {
		return nil, err
	}
	outputs := engine.Outputs{}
	for key, exported := range found.outputs {
		outputs[key] = nil
		if showSecrets || !exported.isSecret {
			outputs[key] = exported.value
		}
	}
	return outputs, nil
}

// KeyURL reports that every stack is encrypted with a passphrase.
func (p project) KeyURL(_ context.Context, name string) (string, error) {
	_, err := p.load(name)
	return "", err
}

func (project) Ping(context.Context) error { return nil }
