package folder

import (
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/fluxcd/pkg/kustomize"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"
)

// kustomizationFile is the file that Flux writes into a folder before it runs kustomize. Here it is never on disk.
type kustomizationFile struct {
	path string
	text []byte
}

// generate runs Flux's generator, which adds a Kustomization's settings to the kustomization file in a directory. If there
// is none, it lists the manifests, and parses each file to see that it can.
func generate(root, dir string, kustomization *unstructured.Unstructured) (kustomizationFile, error) {
	text, path, _, err := kustomize.NewGenerator(root, *kustomization).GenerateManifest(dir)
	return kustomizationFile{path: path, text: text}, err
}

// generateUnparsed returns what generate does for a folder without a kustomization file, provided that its manifests can
// be parsed. A build that succeeds shows that too, and parsing them beforehand takes longer than that build.
func generateUnparsed(f Folder, kustomization *unstructured.Unstructured) (kustomizationFile, error) {
	spec, _ := kustomization.Object["spec"].(map[string]any)
	if spec["components"] != nil || spec["targetNamespace"] != nil { // the steps below would lose these
		return kustomizationFile{}, errNoShortcut
	}
	resources, anyFile, err := listManifests(f.dir())
	if err != nil {
		return kustomizationFile{}, err
	}
	if anyFile == "" { // the generator has nothing to parse
		return generate(f.Root, f.dir(), kustomization)
	}
	// The generator takes a file for an empty folder. It returns only the settings, and a namespace as a placeholder.
	settings, err := generate(f.Root, anyFile, kustomization)
	if err != nil {
		return kustomizationFile{}, err
	}
	var k types.Kustomization
	if err := yaml.Unmarshal(settings.text, &k); err != nil {
		return kustomizationFile{}, err
	}
	k.Namespace = ""
	k.Resources = resources
	text, err := yaml.Marshal(k)
	return kustomizationFile{path: filepath.Join(f.dir(), konfig.DefaultKustomizationFileName()), text: text}, err
}

// listManifests returns the resources that Flux lists for a folder: its YAML files, and the folders in it that have a
// kustomization file. It also returns the location of one of those files, if there is any.
func listManifests(dir string) (resources []string, anyFile string, err error) {
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == dir {
			return err
		}
		resource := "." + strings.TrimPrefix(path, dir)
		extension := filepath.Ext(path)
		switch {
		case entry.IsDir() && len(kustomizationFilesIn(path)) > 0:
			resources = append(resources, resource)
			return filepath.SkipDir
		case !entry.IsDir() && (extension == ".yaml" || extension == ".yml"):
			resources = append(resources, resource)
			anyFile = path
		}
		return nil
	})
	return resources, anyFile, err
}
