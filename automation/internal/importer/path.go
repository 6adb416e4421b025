package importer

import (
	"context"
	"errors"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/internal/importer/input"
	"github.com/fluxfleet/fluxfleet/automation/internal/importer/manifest"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// Path returns a cluster's flux and syncs keys for a flux-system folder as `flux bootstrap` writes it, or
// for a file with a Flux Operator FluxInstance. For a gotk-sync.yaml alone, it returns only the syncs. The
// objects keep their names. Anything that the keys cannot express is an error, and all such errors are
// returned together.
//
// The only thing that it downloads is the Flux release that the input names, in order to compare with it.
func Path(ctx context.Context, path string) (string, error) {
	e := &entry{syncs: map[string]settings{}}
	text, err := e.importPath(ctx, path)
	problems, isBadInput := errors.AsType[problem.List](err)
	if !isBadInput {
		return text, err
	}
	for i := range problems {
		if problems[i].File == "" {
			problems[i].File = path
		}
	}
	return "", problems
}

func (e *entry) importPath(ctx context.Context, path string) (string, error) {
	in, err := input.Read(path)
	if err != nil {
		return "", err
	}
	instances := slices.DeleteFunc(slices.Clone(in.Objects), func(o *object) bool { return !manifest.IsFluxInstance(o) })
	switch {
	case len(instances) > 1:
		return "", problem.Errorf("it holds %d FluxInstances; give a file with only this cluster's FluxInstance", len(instances))
	case len(instances) == 1:
		err = e.addFluxInstance(ctx, instances[0])
	case slices.ContainsFunc(in.Objects, manifest.IsController), slices.ContainsFunc(in.Objects, manifest.IsSource):
		err = e.addBootstrap(ctx, in)
	default:
		return "", problem.Errorf("it holds no Flux controller, source or FluxInstance; give the flux-system folder, its gotk-sync.yaml, " +
			"the output of `kubectl get fluxinstance -A -o yaml`, or an AKS cluster's resource ID")
	}
	if err != nil {
		return "", err
	}
	return e.print()
}
