package render

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"text/template"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
)

// maxLoopLength limits the lists of numbers that templates loop over.
const maxLoopLength = 1_000_000

// LimitError means that a chart is over one of fluxfleet's limits. Flux may still be able to render it.
type LimitError string

func (e LimitError) Error() string { return string(e) }

// functions replaces those template functions that read the cluster or the clock, or that can use up this machine.
type functions struct {
	ctx      context.Context
	isRepeat bool

	usedLookup bool
	// exceeded is the limit that ended the rendering. Helm keeps only the text of a function's error.
	exceeded error
}

func (f *functions) overrides() template.FuncMap {
	return template.FuncMap{
		"lookup":    f.lookup,
		"now":       f.now,
		"repeat":    f.repeat,
		"untilStep": f.untilStep,
		"until": func(count int) ([]int, error) {
			if count < 0 {
				return f.untilStep(0, count, -1)
			}
			return f.untilStep(0, count, 1)
		},
	}
}

func (f *functions) lookup(_, _, _, _ string) (map[string]any, error) {
	f.usedLookup = true
	return map[string]any{}, nil
}

// now is the same all day for a first rendering, and differs from that in every unit for a repeated one.
func (f *functions) now() time.Time {
	today := time.Now().UTC().Truncate(24 * time.Hour)
	if f.isRepeat {
		return today.AddDate(1, 1, 1).Add(time.Hour + time.Minute + time.Second)
	}
	return today
}

func (f *functions) repeat(count int, text string) (string, error) {
	if len(text) > 0 && count > MaxBytes/len(text) {
		return "", f.stop("it renders more than %d MiB", MaxBytes>>20)
	}
	return strings.Repeat(text, count), nil
}

func (f *functions) untilStep(start, stop, step int) ([]int, error) {
	if f.ctx.Err() != nil {
		return nil, f.stop("rendering it takes more than %s", renderTimeout)
	}
	numbers := []int{}
	for n := start; step > 0 && n < stop || step < 0 && n > stop; n += step {
		if len(numbers) == maxLoopLength {
			return nil, f.stop("it loops more than %d times", maxLoopLength)
		}
		numbers = append(numbers, n)
	}
	return numbers, nil
}

func (f *functions) stop(format string, args ...any) error {
	f.exceeded = LimitError(fmt.Sprintf(format, args...))
	return errors.New("stopped")
}

// dropRemoteSchemas removes each values schema that refers to another document, which Helm would read from any URL
// or any file of this machine. It reports whether there was one.
func dropRemoteSchemas(c *helmchart.Chart) (dropped bool) {
	if schema, err := jsonschema.UnmarshalJSON(bytes.NewReader(c.Schema)); err == nil {
		const location = "file:///values.schema.json"
		loader := new(refusingLoader)
		compiler := jsonschema.NewCompiler()
		compiler.UseLoader(loader)
		_ = compiler.AddResource(location, schema) // Helm reports an invalid schema
		_, _ = compiler.Compile(location)
		dropped = loader.wasCalled
	}
	if dropped {
		c.Schema = nil
	}
	for _, subchart := range c.Dependencies() {
		if dropRemoteSchemas(subchart) {
			dropped = true
		}
	}
	return dropped
}

type refusingLoader struct{ wasCalled bool }

func (l *refusingLoader) Load(string) (any, error) {
	l.wasCalled = true
	return nil, errors.ErrUnsupported
}
