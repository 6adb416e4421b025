package markers

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// patcher applies the changes made to a YAML tree to its source text, and leaves all other lines as they are.
type patcher struct {
	source
	lineEnd string
	splices []splice
}

type splice struct {
	from, to int
	text     string
}

// patch returns the text of changed, which is a modified copy of the tree old that was parsed from text.
func patch(text, lineEnd string, old, changed *yaml.Node) string {
	p := patcher{source: newSource(text), lineEnd: lineEnd}
	p.visit(field{value: old}, changed)
	slices.SortStableFunc(p.splices, func(a, b splice) int { return cmp.Or(a.from-b.from, a.to-b.to) })
	var result strings.Builder
	done := 0
	for _, s := range p.splices {
		result.WriteString(text[done:max(done, s.from)])
		result.WriteString(s.text)
		done = max(done, s.to)
	}
	result.WriteString(text[done:])
	return result.String()
}

func (p *patcher) splice(from, to int, text string) {
	p.splices = append(p.splices, splice{from, to, strings.ReplaceAll(text, "\n", p.lineEnd)})
}

func (p *patcher) visit(f field, changed *yaml.Node) {
	switch old := f.value; {
	case old.Style&yaml.FlowStyle != 0 || len(old.Content) == 0 || len(changed.Content) == 0:
		if !isUnchanged(old, changed) {
			p.replace(f, changed)
		}
	case old.Kind == yaml.SequenceNode:
		for i, item := range old.Content {
			p.visit(field{value: item}, changed.Content[i])
		}
	default:
		p.visitMap(old, changed.Content)
	}
}

func isUnchanged(old, changed *yaml.Node) bool {
	return old.Kind == changed.Kind && old.Value == changed.Value && old.Style == changed.Style && old.LineComment == changed.LineComment &&
		slices.EqualFunc(old.Content, changed.Content, isUnchanged)
}

// visitMap patches a map. In changed, the remaining keys and values must be in their original order, followed by
// any new ones.
func (p *patcher) visitMap(old *yaml.Node, changed []*yaml.Node) {
	var last *yaml.Node
	for pair := range slices.Chunk(old.Content, 2) {
		key, value := pair[0], pair[1]
		if len(changed) > 0 && changed[0].Line == key.Line && changed[0].Column == key.Column {
			p.visit(field{key: key, value: value}, changed[1])
			changed = changed[2:]
			last = value
			continue
		}
		next, _ := slices.BinarySearch(p.starts, p.end(value)+1)
		p.splice(p.lineStart(key.Line), p.lineStart(next+1), "")
	}
	if len(changed) > 0 && last != nil {
		end := p.upTo(p.end(last), breaks)
		p.splice(end, end, indent("\n"+encode(&yaml.Node{Kind: yaml.MappingNode, Content: changed}), old.Content[0].Column-1))
	}
}

// replace rewrites a value, up to the end of its last line.
func (p *patcher) replace(f field, changed *yaml.Node) {
	old := f.value
	from, end := p.start(old), p.end(old)
	to := p.upTo(end, breaks)
	comment := strings.TrimSpace(p.text[end:to])
	if old.Style&blockStyles != 0 {
		comment = old.LineComment
	}

	bare := *changed
	bare.HeadComment, bare.LineComment, bare.FootComment = "", "", ""
	text := p.text[from:end]
	if old.Kind != yaml.ScalarNode || old.Value != changed.Value || old.Style != changed.Style || strings.ContainsAny(text, breaks) {
		text = encode(&bare)
	}
	isBlock := len(bare.Content) > 0 && bare.Style&yaml.FlowStyle == 0
	switch {
	case isBlock && f.key != nil && f.key.Line == old.Line:
		from = len(strings.TrimRight(p.text[:from], " \t"))
		text = indent("\n"+text, f.key.Column+1)
	case isBlock || changed.LineComment == "":
		text = indent(text, old.Column-1)
	default:
		text = indent(text, old.Column-1) + " " + changed.LineComment
	}
	// Move a comment that is not a marker to the line above.
	if comment != "" && markerIn(comment) == "" && !strings.HasSuffix(text, comment) {
		line := p.lineStart(f.first().Line)
		p.splice(line, line, p.text[line:p.past(line, " ")]+comment+"\n")
	}
	p.splice(from, to, text)
}

// indent indents every line except the first line and empty lines.
func indent(text string, width int) string {
	lines := strings.Split(text, "\n")
	for i := 1; i < len(lines); i++ {
		if lines[i] != "" {
			lines[i] = strings.Repeat(" ", width) + lines[i]
		}
	}
	return strings.Join(lines, "\n")
}

// encode formats a tree as kubectl would, without the final newline. It returns "" for a tree that cannot be
// encoded, which verifyRewrite then reports.
func encode(n *yaml.Node) string {
	useBlockStyleForComments(n)
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := encoder.Encode(n); err != nil {
		return ""
	}
	if err := encoder.Close(); err != nil {
		return ""
	}
	return strings.TrimSuffix(text.String(), "\n")
}

// useBlockStyleForComments switches every map or list that contains a comment to block style. It reports whether n
// has a comment or contains one.
func useBlockStyleForComments(n *yaml.Node) (commented bool) {
	for _, child := range n.Content {
		if n.Style&yaml.FlowStyle != 0 && child.ShortTag() == "!!null" && child.Kind == yaml.ScalarNode {
			child.Value = "null" // an empty one would come out as ''
		}
		if useBlockStyleForComments(child) {
			commented = true
		}
	}
	if commented {
		n.Style &^= yaml.FlowStyle
	}
	if commented && n.LineComment != "" { // the encoder would put it on the next value
		n.Content[0].HeadComment = strings.TrimSpace(n.LineComment + "\n" + n.Content[0].HeadComment)
		n.LineComment = ""
	}
	return commented || n.LineComment != "" || n.HeadComment != ""
}
