package pinning

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/nested"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/source"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// valuePrefix begins the name of a value's pin.
const valuePrefix = "value "

// valuePins returns a copy of some pins with only those of values, and objectPins one with all the others. Neither is nil.
func valuePins(pins map[string]desired.Pin) map[string]desired.Pin  { return pinsOfKind(pins, true) }
func objectPins(pins map[string]desired.Pin) map[string]desired.Pin { return pinsOfKind(pins, false) }

func pinsOfKind(pins map[string]desired.Pin, ofValues bool) map[string]desired.Pin {
	kept := map[string]desired.Pin{}
	for name, pinned := range pins {
		if strings.HasPrefix(name, valuePrefix) == ofValues {
			kept[name] = pinned
		}
	}
	return kept
}

// Values are the pins of one cluster's values.
type Values struct {
	Pins     map[string]desired.Pin
	Warnings []string
}

// ReadValues returns sources that also read the references to charts, artifacts and Git repositories in a cluster's
// description. Each that is read adds its pin to the result.
func (p *Pinner) ReadValues(name string, c stacks.Cluster, known rulebook.Cluster, sources stacks.Sources) (stacks.Sources, *Values) {
	values := &Values{Pins: map[string]desired.Pin{}}
	chooser := p.chooserFor(name, known)
	withoutVersions := sources
	reader := source.Reader{Store: p.workspace.Sources}
	var readSyncs sync.Once
	sources.Version = func(ctx context.Context, at []string, ref stacks.Reference) (string, error) {
		readSyncs.Do(func() { // a sync's credentials serve its own URL
			if r, _ := c.Resolve(ctx, name, withoutVersions); r != nil { // the caller's Resolve reports the same problems
				reader.Syncs = r.Syncs()
				reader.AWS = r.AWSAccess()
			}
		})
		subject, err := p.subjectOfValue(at, ref, reader)
		if err != nil {
			return "", err
		}
		choice, err := chooser.choose(ctx, subject)
		if _, isDefect := errors.AsType[source.Defect](err); isDefect {
			return "", problem.Errorf("cannot find the %s: %v", ref, err)
		}
		if err != nil {
			return "", fmt.Errorf("%s: cannot find the %s: %w", problem.Path(at), ref, err)
		}
		values.Pins[subject.Name] = choice.Pin
		if choice.Warning != "" {
			values.Warnings = append(values.Warnings, choice.Warning)
		}
		return choice.Pin.Hash, nil
	}
	return sources, values
}

// ValuesOf returns sources that give each such reference the value that it has in a release. One that the release
// does not have is empty.
func (p *Pinner) ValuesOf(release desired.Release, sources stacks.Sources) stacks.Sources {
	sources.Version = func(_ context.Context, at []string, ref stacks.Reference) (string, error) {
		subject, err := p.subjectOfValue(at, ref, source.Reader{Store: p.workspace.Sources})
		if pinned := release.Pins[subject.Name]; pinned.Track() == subject.Track() {
			return pinned.Hash, err
		}
		return "", err
	}
	return sources
}

func (p *Pinner) subjectOfValue(at []string, ref stacks.Reference, reader source.Reader) (nested.Subject, error) {
	subject, err := p.workspace.Resolver.SubjectOfValue(reader, ref)
	subject.Name = valuePrefix + problem.Path(at).String()
	if at[0] == "syncs" {
		subject.Sync = at[1]
	}
	return subject, err
}
