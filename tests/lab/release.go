package lab

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing/fstest"

	"sigs.k8s.io/kustomize/kyaml/kio"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fluxfleet/fluxfleet/internal/release"
)

const componentLabel = "app.kubernetes.io/component"

// releaseServer serves two releases as Flux's releases page does. 2.8.8 is built from the output of
// `flux install --export`. 2.9.5 is the same with the CRDs and image tags of the two controllers that run.
func (l *Lab) releaseServer(ctx context.Context) (http.Handler, error) {
	exported, err := output(exec.CommandContext(ctx, filepath.Join(l.Bin(), "flux"), "install", "--export",
		"--components-extra=image-reflector-controller,image-automation-controller,source-watcher"))
	if err != nil {
		return nil, err
	}
	files := fstest.MapFS{}
	for version, crds := range map[string]string{"2.8.8": "", "2.9.5": l.tools.crds} {
		bundle, err := buildBundle(exported, crds)
		if err != nil {
			return nil, fmt.Errorf("building the bundle of Flux %s: %w", version, err)
		}
		dir := "download/v" + version + "/"
		files[dir+"manifests.tar.gz"] = &fstest.MapFile{Data: bundle}
		files[dir+"flux_"+version+"_checksums.txt"] = &fstest.MapFile{Data: fmt.Appendf(nil, "%x  manifests.tar.gz\n", sha256.Sum256(bundle))}
	}
	return http.FileServerFS(files), nil
}

var (
	// generated matches the lines that Flux's generator adds to a bundle.
	generated = regexp.MustCompile(`(?m)^ +(app.kubernetes.io/(instance|part-of|version): .*|nodeSelector:|kubernetes.io/os: linux|- --feature-gates=ExternalArtifact=true)\n`)
	runnable  = regexp.MustCompile(`(fluxcd/(?:source|kustomize)-controller):v[\d.]+`)
)

// buildBundle turns exported manifests back into the release bundle that they were generated from.
// With a folder of CRDs, those replace the exported ones.
func buildBundle(exported, crdDir string) ([]byte, error) {
	exported = strings.NewReplacer("ghcr.io/fluxcd/", "fluxcd/", "-flux-system\n", "\n").Replace(generated.ReplaceAllString(exported+"\n", ""))
	if crdDir != "" {
		exported = runnable.ReplaceAllString(exported, "$1:v1.9.5")
	}
	objects, err := kio.FromBytes([]byte(exported))
	if err != nil {
		return nil, err
	}
	files := fstest.MapFS{}
	for _, o := range objects {
		component := o.GetLabels()[componentLabel]
		file := component
		switch {
		case o.GetKind() == "Namespace":
			continue
		case o.GetKind() == "NetworkPolicy":
			file = "policies"
		case component == "":
			file = "rbac"
		case o.GetKind() == "CustomResourceDefinition" && crdDir != "":
			if o, err = newerCRD(o, filepath.Join(crdDir, component)); err != nil {
				return nil, err
			}
		}
		if files[file+".yaml"] == nil {
			files[file+".yaml"] = &fstest.MapFile{Mode: 0o644}
		}
		files[file+".yaml"].Data = fmt.Appendf(files[file+".yaml"].Data, "---\n%s", o.MustString())
	}
	return release.Pack(files)
}

func newerCRD(old *yaml.RNode, dir string) (*yaml.RNode, error) {
	if _, err := os.Stat(dir); err != nil {
		return old, nil //nolint:nilerr // only two controllers have newer ones
	}
	plural, group, _ := strings.Cut(old.GetName(), ".")
	crd, err := yaml.ReadFile(filepath.Join(dir, group+"_"+plural+".yaml"))
	if err != nil {
		return nil, err
	}
	return crd, crd.SetLabels(old.GetLabels())
}
