package input

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/textfile"
	"github.com/fluxfleet/fluxfleet/internal/yamlfile"
)

const (
	// maxBytes limits the total size of one import's files, after aliases are expanded. Flux's own
	// manifests are about 2 MiB.
	maxBytes = 32 << 20
	// nodeBytes is the size that is counted for each YAML node, in addition to its text.
	nodeBytes = 32
)

// files is the file system that an import reads through. It decodes the text encodings that editors
// write, enforces maxBytes, and rejects remote bases, for which kustomize would run git or make requests.
type files struct {
	filesys.FileSystem
	// texts holds the content of each file that was read, by path. order lists the paths as they were first read.
	texts map[string]string
	order []string
	size  int
	// rejection is why a file was rejected. It is kept here because kustomize rewords or drops such an error.
	rejection error
}

func newFiles() *files { return &files{FileSystem: filesys.MakeFsOnDisk(), texts: map[string]string{}} }

// ReadFile implements filesys.FileSystem.
func (f *files) ReadFile(path string) ([]byte, error) {
	if !f.Exists(path) || f.IsDir(path) { // kustomize tries several names, and a folder as a file first
		return f.FileSystem.ReadFile(path)
	}
	text, err := textfile.Read(path, yamlfile.MaxBytes)
	if err == nil {
		err = f.check(path, text)
	}
	if err != nil {
		f.rejection = problem.List{{File: path, Message: err.Error()}}
		return nil, f.rejection
	}
	if !slices.Contains(f.order, path) {
		f.order = append(f.order, path)
	}
	f.texts[path] = text
	return []byte(text), nil
}

// check rejects a file that takes the import over maxBytes, or that refers to something remote.
func (f *files) check(path, text string) error {
	f.size += len(text)
	documents := documentsIn(text)
	for _, document := range documents {
		f.size += expandedSize(document, map[*yaml.Node]int{})
	}
	if f.size > maxBytes {
		return fmt.Errorf("with this file the input is larger than %d MiB, once its aliases are expanded; use fewer aliases, or import a smaller folder", maxBytes>>20)
	}
	for _, document := range documents {
		if !isKustomizationFile(path) && !isBuiltinPlugin(document) {
			continue
		}
		key := remoteKey(document, "")
		if key != "" {
			return fmt.Errorf("its %s names a remote file or base, which an import does not fetch; download that into a copy of the folder, and import the copy", key)
		}
	}
	return nil
}

func isKustomizationFile(path string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(path))
}

// isBuiltinPlugin reports whether a document configures a transformer or generator, which may name files.
func isBuiltinPlugin(document *yaml.Node) bool {
	var head struct {
		APIVersion string `yaml:"apiVersion"`
	}
	return document.Decode(&head) == nil && head.APIVersion == konfig.BuiltinPluginApiVersion
}

// documentsIn returns the YAML documents before the first syntax error. The code that parses the file
// reports that error.
func documentsIn(text string) []*yaml.Node {
	var documents []*yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		document := new(yaml.Node)
		err := decoder.Decode(document)
		if err != nil {
			return documents
		}
		documents = append(documents, document)
	}
}

// expandedSize measures a node with its aliases expanded, without expanding them. It includes strings
// that are YAML themselves, such as inline patches. It stops counting above maxBytes.
func expandedSize(node *yaml.Node, sizes map[*yaml.Node]int) int {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	size, seen := sizes[node]
	if seen {
		return size
	}
	sizes[node] = maxBytes + 1 // a node that contains itself finds this entry, and so is too large
	size = nodeBytes + len(node.Value)
	for _, child := range slices.Concat(node.Content, embeddedDocuments(node, "&", "*")) {
		size = min(size+expandedSize(child, sizes), maxBytes+1)
	}
	sizes[node] = size
	return size
}

// embeddedDocuments returns the maps and lists in a scalar's text, if that text contains every one of marks.
func embeddedDocuments(node *yaml.Node, marks ...string) []*yaml.Node {
	if slices.ContainsFunc(marks, func(mark string) bool { return !strings.Contains(node.Value, mark) }) {
		return nil
	}
	return slices.DeleteFunc(documentsIn(node.Value), func(document *yaml.Node) bool {
		return len(document.Content) == 0 || document.Content[0].Kind == yaml.ScalarNode
	})
}

var (
	// pathKeys are the keys under which kustomize accepts the path of a file or a folder.
	pathKeys = []string{
		"resources", "bases", "components", "crds", "configurations", "generators", "transformers", "validators",
		"patchesstrategicmerge", "path", "paths", "files", "envs", "env", "targetfilepath",
	}
	remoteAddress = regexp.MustCompile(`(?i)^([\w.-]+=)?(git::|[a-z0-9+.-]+://|[\w.-]+@|github\.com[/:])`)
)

// remoteKey returns the key under which a node names something remote, or "" if there is none. The
// caller must have checked the node's expanded size.
func remoteKey(node *yaml.Node, key string) string {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	children := node.Content
	if node.Kind == yaml.ScalarNode && slices.Contains(pathKeys, strings.ToLower(key)) {
		if remoteAddress.MatchString(node.Value) {
			return key
		}
		children = slices.DeleteFunc(embeddedDocuments(node, konfig.BuiltinPluginApiVersion), func(d *yaml.Node) bool { return !isBuiltinPlugin(d) })
	}
	for i, child := range children {
		if node.Kind == yaml.MappingNode && i%2 == 0 {
			key = child.Value
			continue
		}
		found := remoteKey(child, key)
		if found != "" {
			return found
		}
	}
	return ""
}
