// Package fleet describes a fleet: its clusters, and the waves in which a change crosses them.
// Load reads one from a file, and a program can as well build one in code.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// ErrInvalid is matched, with errors.Is, by every error that is a mistake in the input. Such an
// error lists all the mistakes that were found, one a line.
var ErrInvalid = problem.ErrInvalid

// MaxClusters is the most clusters that a fleet may have.
const MaxClusters = 20_000

// Fleet is a set of clusters that are changed together.
type Fleet struct {
	// Name is the Pulumi project of the fleet's stacks.
	Name string `yaml:"name"`
	// Backend is the URL of any Pulumi backend. The default is the folder .fluxfleet in Dir.
	Backend string `yaml:"backend"`
	// SecretsProvider encrypts the secrets in the state, such as awskms://alias/x. Without it, the
	// passphrase in Pulumi's environment variables does, or for a folder a generated key.
	SecretsProvider string `yaml:"secretsProvider"`
	// Clusters are the clusters, by name.
	Clusters map[string]stacks.Cluster `yaml:"-"`
	// Waves are taken in order. Without any, all clusters are in one.
	Waves []Wave `yaml:"waves"`
	// OnFailure is stop, the default, or rollback, which follows a failed run with one that undoes it.
	OnFailure string `yaml:"onFailure"`
	// Webhook is told of each change of state.
	Webhook *Webhook `yaml:"webhook"`
	// Dir is where relative paths start, and holds the folder .fluxfleet. Load sets it to the file's
	// folder. The default is the working directory.
	Dir string `yaml:"-"`

	origin *origin
}

// Names go into those of stacks and files.
var stackName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,89}$`)

const nameRule = "use at most 90 letters, digits, hyphens, underscores and dots, beginning with a letter or digit"

// Names returns the clusters' names in order.
func (f *Fleet) Names() []string { return slices.Sorted(maps.Keys(f.Clusters)) }

// TaskQueues returns the Temporal task queues that clusters name, in order.
func (f *Fleet) TaskQueues() (queues []string) {
	for _, c := range f.Clusters {
		if c.TaskQueue != "" {
			queues = append(queues, c.TaskQueue)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(queues)))
}

// Validate reports every mistake that shows without reading a variable, file or stack.
func (f *Fleet) Validate() error {
	return f.Each(f.Names(), func(name string, c stacks.Cluster) error { return c.Validate(name) })
}

// ValidateWith validates the fleet's own settings, but not its clusters, and reports their problems
// together with others, which the caller has already found. Nil errors in others are ignored.
func (f *Fleet) ValidateWith(others ...error) error {
	return f.Each(nil, nil, others...)
}

// Check is Validate, and also reads the variables and files that the clusters refer to. It uses no
// network.
func (f *Fleet) Check(ctx context.Context) error {
	return f.Each(f.Names(), func(name string, c stacks.Cluster) error {
		_, err := c.Resolve(ctx, name, stacks.Sources{Dir: f.Dir, Elsewhere: c.TaskQueue != ""})
		return err
	})
}

// Each calls visit for the named clusters. It gathers the mistakes that visit reports with the
// fleet's own, the conflicts between those clusters and any others that the caller knows of, and
// gives each its line in the file. Any other error from visit ends it.
func (f *Fleet) Each(names []string, visit func(name string, c stacks.Cluster) error, others ...error) error {
	problems := f.ownProblems()
	for _, err := range others {
		problems.Include(nil, err)
	}
	for _, name := range names {
		c, exists := f.Clusters[name]
		if !exists {
			problems.Add(nil, "the fleet has no cluster %q; %s", name, problem.Suggest(name, f.Names()))
			continue
		}
		err := visit(name, c)
		if err != nil && !errors.Is(err, ErrInvalid) {
			return err
		}
		problems.Include(problem.Path{"clusters", name}, err)
	}
	// This is not among the fleet's own problems, which would also block an abort or a rollback.
	problems = append(problems, f.imageUpdateProblems(names)...)
	return f.origin.locate(problems).Err()
}

func (f *Fleet) ownProblems() problem.List {
	var problems problem.List
	if f.Name == "" {
		problems.Add(nil, "name is missing; give the fleet one, such as name: acme")
	} else if !stackName.MatchString(f.Name) {
		problems.Add(problem.Path{"name"}, "%q cannot name a Pulumi project; %s", f.Name, nameRule)
	}
	problems.Include(problem.Path{"backend"}, checkURL(f.Backend, "file", "s3", "azblob", "gs", "postgres", "https", "http"))
	if f.SecretsProvider != "passphrase" && f.SecretsProvider != "default" {
		problems.Include(problem.Path{"secretsProvider"}, checkURL(f.SecretsProvider, "awskms", "azurekeyvault", "gcpkms", "hashivault"))
	}
	if f.OnFailure != "" && f.OnFailure != "stop" && f.OnFailure != "rollback" {
		problems.Add(problem.Path{"onFailure"}, "unknown value %q; use stop or rollback", f.OnFailure)
	}
	problems.Include(problem.Path{"webhook"}, f.Webhook.validate())
	if len(f.Clusters) > MaxClusters {
		return errTooManyClusters()
	}
	folded := map[string]string{}
	for _, name := range f.Names() {
		at := problem.Path{"clusters", name}
		if !stackName.MatchString(name) {
			problems.Add(at, "%q cannot name a cluster's stacks; %s", name, nameRule)
		} else if other, taken := folded[strings.ToLower(name)]; taken {
			problems.Add(at, "%s and %s would share their files on some systems; rename one", other, name)
		}
		folded[strings.ToLower(name)] = name
	}
	return append(problems, f.waveProblems()...)
}

func errTooManyClusters() problem.List {
	return problem.List{{Path: problem.Path{"clusters"}, Message: fmt.Sprintf("a fleet holds at most %d clusters; split it", MaxClusters)}}
}

var urlPassword = regexp.MustCompile(`^[^/]*:[^/]*@|(?i)[?&]password=`)

func checkURL(text string, schemes ...string) error {
	switch scheme, rest, isURL := strings.Cut(text, "://"); {
	case text != "" && (!isURL || !slices.Contains(schemes, scheme)):
		return fmt.Errorf("Pulumi knows no such URL; begin it with one of %s://", strings.Join(schemes, "://, ")) //nolint:staticcheck // a name
	case urlPassword.MatchString(rest):
		return errors.New("the URL holds a password, which Git would keep; remove it, and set PGPASSWORD or sign in instead")
	}
	return nil
}
