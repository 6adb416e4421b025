package predict

import (
	"context"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/live"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
)

// These stand for the hash in the name of a generated Secret, which depends on its decrypted values.
const (
	newHash = "[new hash]"
	oldHash = "[hash]"
)

// resolveNames gives the builds' objects the names that they have in the cluster.
func (p *predictor) resolveNames(ctx context.Context) error {
	builds := append([]diff.Result{p.Built}, p.Earlier...)
	if p.WithoutRun != nil {
		builds = append(builds, *p.WithoutRun)
	}
	var shown []string
	for _, secret := range p.baseline().HashedSecrets {
		shown = append(shown, secret.Hash, oldHash)
	}
	for _, secret := range p.Built.HashedSecrets {
		shown = append(shown, secret.Hash, newHash)
	}
	p.hashes = strings.NewReplacer(shown...)
	if p.Live == nil {
		return nil
	}

	apis, err := p.Live.APIs(ctx)
	if err != nil {
		return err
	}
	real, err := p.realHashes(ctx)
	if err != nil {
		return err
	}
	rename := strings.NewReplacer(real...).Replace
	for _, build := range builds {
		for i, b := range build.Objects { // other builds share the manifests, so they are replaced and not changed
			// A manifest may give a namespace to a kind that has none.
			if isNamespaced, isKnown := apis.IsNamespaced[b.GroupVersionKind().GroupKind().String()]; isKnown && !isNamespaced && b.GetNamespace() != "" {
				b.Manifest = b.DeepCopy()
				b.SetNamespace("")
			}
			if len(real) > 0 {
				b.Manifest = &object.Manifest{Object: object.Transform(b.Object, func(_ string, leaf any) any {
					if text, isText := leaf.(string); isText {
						return rename(text)
					}
					return leaf
				})}
			}
			if b.Manifest != build.Objects[i].Manifest {
				build.Objects[i].Manifest = b.Manifest
			}
		}
	}
	return nil
}

// realHashes pairs the stand-in of each generated Secret that the cluster has with the hash that it has there.
func (p *predictor) realHashes(ctx context.Context) ([]string, error) {
	applied := p.baseline().HashedSecrets
	for _, secret := range p.Built.HashedSecrets {
		wasBuilt := slices.ContainsFunc(p.baseline().Kustomizations, func(k object.Built) bool { return object.RefOf(k.Manifest) == object.RefOf(secret.By) })
		if !wasBuilt { // then the cluster's is taken to be the same, and applyAll says so
			applied = append(slices.Clone(applied), secret)
		}
	}
	var pairs []string
	for _, secret := range applied {
		k, err := p.Live.Get(ctx, secret.By)
		if object.IsOutOfReach(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		prefix := strings.TrimSuffix(secret.GetName(), secret.Hash)
		for _, entry := range live.Inventory(k) {
			hash, hasPrefix := strings.CutPrefix(entry.GetName(), prefix)
			isSecret := entry.GetKind() == "Secret" && entry.GetNamespace() == secret.GetNamespace()
			if isSecret && hasPrefix && len(hash) == len(secret.Hash) && !strings.Contains(hash, "-") && !p.isBuilt(entry) {
				pairs = append(pairs, secret.Hash, hash)
			}
		}
	}
	return pairs, nil
}

func (p *predictor) isBuilt(o *object.Manifest) bool {
	return slices.ContainsFunc(p.Built.Objects, func(b object.Built) bool { return object.RefOf(b.Manifest) == object.RefOf(o) })
}
