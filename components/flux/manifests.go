package flux

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/install"
	"github.com/fluxcd/flux2/v2/pkg/manifestgen/kustomization"
	"github.com/fluxcd/pkg/tar"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/utils/lru"
	"sigs.k8s.io/yaml"

	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/components/internal/check"
	"github.com/fluxfleet/fluxfleet/internal/release"
	"github.com/fluxfleet/fluxfleet/internal/yamlfile"
)

// Export returns the install's manifests as `flux install --export` would print them, with Patches
// applied. The options that adjust individual controllers, such as Controllers and Multitenant, are not in
// them. It fetches the release if that is not in the cache.
func (a *InstallArgs) Export(ctx context.Context) ([]byte, error) {
	at := check.New()
	manifests, err := a.unpatched(ctx)
	if errors.Is(err, release.ErrUnavailable) {
		return nil, err
	}
	if err != nil {
		at.At(a.originKey()).Include(err)
		return nil, at.Err()
	}
	manifests, err = patch(manifests, a.Patches)
	if err != nil {
		at.At("patches").Fail("kustomize cannot apply them: %v; compare them with `flux install --export`", err)
		return nil, at.Err()
	}
	return manifests, nil
}

// originKey returns the setting that selects the manifests. Errors in the manifests are reported there.
func (a *InstallArgs) originKey() string {
	if a.Manifests != "" {
		return "manifests"
	}
	return "version"
}

// unpatched returns the user's own manifests, or else those that are generated from the release.
func (a *InstallArgs) unpatched(ctx context.Context) ([]byte, error) {
	if a.Manifests == "" {
		return a.generate(ctx)
	}
	manifests, err := release.Manifests(ctx, a.Manifests)
	if err != nil {
		return nil, err
	}
	return manifests, yamlfile.CheckAliases(manifests)
}

// objects returns the install's manifests, patched.
func (a *InstallArgs) objects(ctx context.Context) ([]object, error) {
	manifests, err := a.Export(ctx)
	if err != nil {
		return nil, err
	}
	at := check.New()
	objects, err := parse(manifests, a.namespace())
	at.At(a.originKey()).Include(err)
	if c := a.RegistryCredentials; c != nil {
		objects = append(objects, newPullSecret(a.namespace(), a.ImagePullSecret, pulumi.String(a.options().Registry), c.Username, c.Password))
	}
	return objects, at.Err()
}

// renderCache keeps the latest rendered manifests. Rendering takes a fifth of a second, and most of a fleet's
// clusters share the same result.
var (
	renderCache = lru.New(16)
	renderMutex sync.Mutex
)

func (a *InstallArgs) generate(ctx context.Context) ([]byte, error) {
	bundle, err := release.Bundle(ctx, a.version())
	if err != nil {
		return nil, err
	}
	renderMutex.Lock()
	defer renderMutex.Unlock()
	key := fmt.Sprintf("%x %#v", sha256.Sum256(bundle), a.options())
	if manifests, isCached := renderCache.Get(key); isCached {
		return manifests.([]byte), nil
	}
	manifests, err := a.render(bundle)
	if err == nil {
		renderCache.Add(key, manifests)
	}
	return manifests, err
}

// render uses Flux's own generator, so the result is that of `flux install`.
func (a *InstallArgs) render(bundle []byte) ([]byte, error) {
	return inScratchDir(func(dir string) ([]byte, error) {
		if err := tar.Untar(bytes.NewReader(bundle), dir); err != nil {
			return nil, fmt.Errorf("cannot unpack Flux %s: %w", a.version(), err)
		}
		for _, c := range a.controllers() {
			if _, err := os.Stat(filepath.Join(dir, string(c)+".yaml")); err != nil {
				return nil, fmt.Errorf("this release of Flux has no %s; use a later one, or leave that controller out", c)
			}
		}
		manifest, err := install.Generate(a.options(), dir)
		if err != nil {
			return nil, err
		}
		return []byte(manifest.Content), nil
	})
}

func (a *InstallArgs) options() install.Options {
	o := install.MakeDefaultOptions()
	o.Version = "v" + a.version()
	o.Namespace = a.namespace()
	o.Components = nil
	for _, c := range a.controllers() {
		o.Components = append(o.Components, string(c))
	}
	o.Registry = cmp.Or(strings.TrimRight(a.Registry, "/"), o.Registry)
	o.ImagePullSecret = a.ImagePullSecret
	o.WatchAllNamespaces = *cmp.Or(a.WatchAllNamespaces, &o.WatchAllNamespaces)
	o.NetworkPolicy = *cmp.Or(a.NetworkPolicy, &o.NetworkPolicy)
	o.LogLevel = cmp.Or(a.LogLevel, o.LogLevel)
	o.ClusterDomain = cmp.Or(a.ClusterDomain, o.ClusterDomain)
	o.TolerationKeys = a.TolerationKeys
	return o
}

func patch(manifests []byte, patches []gitops.Patch) ([]byte, error) {
	if len(patches) == 0 {
		return manifests, nil
	}
	overlay, err := yaml.Marshal(object{"resources": []string{"flux.yaml"}, "patches": encodeAll(patches)})
	if err != nil {
		return nil, err
	}
	return inScratchDir(func(dir string) ([]byte, error) {
		if err := os.WriteFile(filepath.Join(dir, "flux.yaml"), manifests, 0o600); err != nil {
			return nil, err
		}
		if err := os.WriteFile(filepath.Join(dir, "kustomization.yaml"), overlay, 0o600); err != nil {
			return nil, err
		}
		return kustomization.Build(dir)
	})
}

// encodeAll converts structs to maps. Their yaml tags must be their keys in a manifest.
func encodeAll[T any](items []T) []any {
	var encoded []any
	for _, item := range items {
		encoded = append(encoded, yamlfile.Encode(item))
	}
	return encoded
}

func inScratchDir(work func(dir string) ([]byte, error)) ([]byte, error) {
	dir, err := os.MkdirTemp("", "fluxfleet-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	return work(dir)
}

func parse(manifests []byte, namespace string) ([]object, error) {
	const remedy = "give what `flux install --export` prints"
	var objects []object
	decoder := kubeyaml.NewYAMLToJSONDecoder(bytes.NewReader(manifests))
	for {
		var o object
		err := decoder.Decode(&o)
		switch {
		case errors.Is(err, io.EOF):
			if !slices.ContainsFunc(objects, func(o object) bool { return o.kind() == "Deployment" }) {
				return nil, errors.New("the manifests contain no controller Deployment; " + remedy)
			}
			return objects, nil
		case err != nil:
			return nil, fmt.Errorf("document %d is not a manifest (%w); %s", len(objects)+1, err, remedy)
		case o == nil:
			continue
		case o.text("apiVersion") == "" || o.kind() == "" || o.name() == "":
			return nil, fmt.Errorf("document %d lacks apiVersion, kind or name; %s", len(objects)+1, remedy)
		case o.kind() == "Deployment" && o.namespace() != namespace:
			return nil, fmt.Errorf("the manifests put %s in the namespace %q, not in %s; set namespace to match", o.name(), o.namespace(), namespace)
		}
		delete(o, "status")
		objects = append(objects, o)
	}
}
