// Package rollout moves a change across a fleet, wave by wave, and goes on only when the last wave
// runs it healthily.
//
// A run is frozen when it starts: each branch is resolved to a commit and each referenced stack is
// read, once. Every step is written to a record, so another process can report on the run or go on
// with it.
package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"sync"
	"time"

	"k8s.io/utils/lru"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/engine"
	"github.com/fluxfleet/fluxfleet/automation/internal/executor"
	"github.com/fluxfleet/fluxfleet/automation/internal/home"
	"github.com/fluxfleet/fluxfleet/automation/internal/record"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/simulated"
	"github.com/fluxfleet/fluxfleet/internal/azure/arm"
	"github.com/fluxfleet/fluxfleet/internal/environ"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/store"
)

var (
	// ErrFailed is matched by the error of a run that ended without success.
	ErrFailed = errors.New("the run failed")
	// ErrWaiting is matched when a run has stopped for an approval, a pause or, if it is not to wait, a soak.
	ErrWaiting = errors.New("waiting")
	// ErrBusy is matched when another driver is changing the fleet.
	ErrBusy = errors.New("another driver is at work on this fleet")
	// ErrConflict is matched when a command does not fit where the run stands, as a stale approval.
	ErrConflict = errors.New("the command does not fit the run")
	// ErrOwnRun is matched when a wave forbids approving one's own run.
	ErrOwnRun = rulebook.ErrOwnRun
)

// conflict makes an error match ErrConflict, and leaves its words alone.
type conflict struct{ error }

func (c conflict) Unwrap() []error { return []error{c.error, ErrConflict} }

const defaultGrace = 2 * time.Minute

// Options adjust a Driver. The zero value is ready for use.
type Options struct {
	// OnEvent is told of progress, one call at a time. The run waits for it, so it must be quick.
	OnEvent func(Event)
	// Secret supplies the secrets that a stacks.Reference names. It is called again at each step,
	// and from several goroutines.
	Secret func(ctx context.Context, name string) (string, error)
	// Actor is who the record says did things, unless WithActor does. The default is user@host.
	Actor string
	// Env holds variables that lie over the process's, so that each of its fleets can have credentials of
	// its own. References, Pulumi, gate commands and the sign-in to clusters and clouds see them. The
	// record in a bucket does not: choose its profile or account in the backend's URL.
	Env map[string]string
	// Executor takes runs forward, in place of this process. The package temporal makes one.
	Executor executor.Executor
	// Gates are checks that every changed wave must pass, after those of the fleet.
	Gates []Gate
	// GateOutput gets what the fleet's gate commands print. By default it is dropped.
	GateOutput io.Writer
	// Extra adds resources of the caller's own to each cluster.
	Extra *Extra
	// Grace is how long Pulumi has to finish what it is doing once the context ends, before it is
	// killed. The default is 2m.
	Grace time.Duration
}

// Event is a piece of news from a Driver.
type Event struct {
	// At is when it happened.
	At time.Time `json:"at"`
	// Wave and Cluster say what it is about. Both are empty for the run as a whole.
	Wave    string `json:"wave,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	// State is the cluster's state from now on.
	State ClusterState `json:"state,omitempty"`
	// Message says it in words. It holds no secret.
	Message string `json:"message"`
}

// Driver works on one fleet. It is safe for concurrent use, and the fleet must not change meanwhile: see Reload.
type Driver struct {
	fleet *fleet.Fleet
	home  *home.Home
	*connections
}

// connections are what the drivers of one fleet's descriptions share.
type connections struct {
	options Options
	env     environ.Vars
	record  *record.Record
	store   store.Store
	cli     engine.CLI
	arm     func() (*arm.Client, error)
	// simulated is nil but in tests and benchmarks.
	simulated simulated.Clusters
	// keying keeps the steps of a worker from making two keys.
	keying sync.Mutex
	// renderedControllers holds recent digests of rendered installs, which a fleet's clusters mostly share.
	renderedControllers *lru.Cache

	events sync.Mutex
	// posted is closed when the latest post to the webhook has ended. Posts heed background.
	posted         chan struct{}
	background     context.Context
	stopBackground context.CancelFunc
}

// Open returns a driver for a fleet, which the caller closes. It reads and writes nothing: each method
// checks the fleet, and reports all its mistakes, before it does anything else.
func Open(ctx context.Context, f *fleet.Fleet, options Options) (d *Driver, err error) {
	options.Grace, options.Actor = cmp.Or(options.Grace, defaultGrace), cmp.Or(options.Actor, localActor())
	d = &Driver{fleet: f, connections: &connections{options: options, env: options.Env, simulated: simulated.From(ctx), renderedControllers: lru.New(64)}}
	d.arm = sync.OnceValues(func() (*arm.Client, error) { return arm.NewClientIn(d.env) })
	if d.home, err = home.Of(f, d.env); err != nil {
		return nil, err
	}
	if d.store, err = d.home.Record(ctx); err != nil {
		return nil, fmt.Errorf("cannot open the backend: %w", err)
	}
	d.record = record.New(d.store)
	d.background, d.stopBackground = context.WithCancel(context.WithoutCancel(ctx))
	return d, nil
}

// Reload returns a driver for a newer description of the same fleet, which must be valid. This one stays
// as it is. They share their connections, so closing either closes both.
func (d *Driver) Reload(f *fleet.Fleet) (*Driver, error) {
	if f.Name != d.fleet.Name || f.Backend != d.fleet.Backend || f.Dir != d.fleet.Dir {
		return nil, problem.Errorf("the name, backend or folder of the fleet %s has changed; change it back, or restart", d.fleet.Name)
	}
	h, err := home.Of(f, d.env)
	if err = cmp.Or(err, f.Validate()); err != nil {
		return nil, err
	}
	return &Driver{f, h, d.connections}, nil
}

// Close waits a moment for the webhook to be told, and releases the driver's connections.
func (d *Driver) Close() error {
	d.flush()
	if bucket, isBucket := d.store.(io.Closer); isBucket {
		return bucket.Close()
	}
	return nil
}

type actorKey struct{}

// WithActor returns a context in which a driver acts for someone, whose name the record then shows.
func WithActor(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, actorKey{}, name)
}

func (d *Driver) actor(ctx context.Context) string {
	name, _ := ctx.Value(actorKey{}).(string)
	return cmp.Or(name, d.options.Actor)
}

func localActor() string {
	host, _ := os.Hostname() // the record can do without either
	if current, err := user.Current(); err == nil {
		return current.Username + "@" + host
	}
	return host
}

func (d *Driver) tell(e Event) {
	if d.options.OnEvent != nil {
		d.events.Lock()
		defer d.events.Unlock()
		e.At = time.Now()
		d.options.OnEvent(e)
	}
}

func (s *session) engine() *engine.Engine {
	config := s.home.Engine()
	config.Grace, config.Owner = s.options.Grace, s.owner
	return engine.New(&s.cli, config)
}
