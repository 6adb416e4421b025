package markers

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/kyaml/kio"

	"github.com/fluxfleet/fluxfleet/internal/problem"
)

const wrongFileName = "Flux reads only files that end in .yaml or .yml, or are named Kustomization; rename this one"

// fluxReader reads a text with the library and the settings that Flux uses.
func fluxReader(text string) *kio.ByteReader {
	return &kio.ByteReader{Reader: strings.NewReader(text), PreserveSeqIndent: true}
}

// whyFluxSkips returns the reason why Flux would not update any marker in a file, or "" if there is none.
func whyFluxSkips(f *File) string {
	if !f.isStream && !FluxReads(f.Path) {
		return wrongFileName
	}
	if f.wasUTF16 {
		return "Flux finds no marker in a file that is saved as UTF-16; save it as UTF-8"
	}
	var ignored problem.List
	for d := range f.documents(&ignored) {
		if !d.parse() {
			return "Flux skips this file, since a part of it is not valid YAML; correct that"
		}
		if len(d.roots) == 1 && !is(d.roots[0], yaml.MappingNode) && d.roots[0].ShortTag() != "!!null" {
			return fmt.Sprintf("Flux skips this file, since the document on line %d is not a map; "+
				"for a JSON patch, use a strategic merge patch or kustomize's images field instead", d.linesBefore+d.roots[0].Line)
		}
	}
	reader := fluxReader(f.Text)
	if _, err := reader.Read(); err != nil {
		cause, _, _ := strings.Cut(err.Error(), "\n") // the rest quotes the file
		return fmt.Sprintf("Flux skips this file, which it cannot load (%.40s); give each --- a line of its own, and make metadata and its annotations maps", cause)
	}
	if reader.WrappingKind != "" {
		return "Flux would write this List's objects to other files, and leave this one as it is; split it with `fluxfleet-markers apply`"
	}
	return ""
}

// rewriteWarnings rewrites each document of a file as Flux does during an update, and reports any damage that
// results.
func rewriteWarnings(f *File) (damage problem.List) {
	for d := range f.documents(&damage) {
		if !d.parse() || len(d.roots) != 1 || !is(d.roots[0], yaml.MappingNode) {
			continue
		}
		before := object{d, d.roots[0]}
		after, err := rewritten(d.body)
		if err != nil || after == nil {
			before.fail(before.root, "Flux's rewrite of this file will make this document unreadable; move it to a file without markers")
			continue
		}
		before.removeEmptyMetadata()
		if found := firstDifference(before.root, after); found != nil {
			before.fail(found.node, "Flux's rewrite of this file will change %s, or lose its marker; write it in plain block style", found)
		}
		blocks := map[string]bool{}
		for _, f := range walk(after) {
			blocks[f.value.Value] = blocks[f.value.Value] || f.value.Style&blockStyles != 0
		}
		for at, f := range walk(before.root) {
			wasBlock := f.value.Style&blockStyles != 0
			isBlock, kept := blocks[f.value.Value]
			if wasBlock && kept && !isBlock {
				before.fail(f.value, "Flux's rewrite of this file will turn the block %s into one quoted line; remove the spaces at the ends of its lines, and any control characters or emoji", at)
			}
		}
	}
	return damage
}

func rewritten(text string) (*yaml.Node, error) {
	reader := fluxReader(text)
	reader.DisableUnwrapping = true
	nodes, err := reader.Read()
	if err != nil {
		return nil, err
	}
	text, err = kio.StringAll(nodes)
	if err != nil {
		return nil, err
	}
	return parseYAML(text)
}
