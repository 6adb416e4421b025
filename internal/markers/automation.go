package markers

import (
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// automation is an ImageUpdateAutomation, with its update.path and its policySelector.
type automation struct {
	identity
	folder   string
	selector *yaml.Node
}

// selects reports whether the automation's policySelector matches a policy's labels.
func (a automation) selects(p policy) bool {
	for _, f := range entries(get(a.selector, "matchLabels")) {
		if label := get(p.labels, f.key.Value); label == nil || label.Value != textAt(f.value) {
			return false
		}
	}
	for _, rule := range items(get(a.selector, "matchExpressions")) {
		if !matchesExpression(p.labels, rule) {
			return false
		}
	}
	return true
}

// matchesExpression evaluates one item of a label selector's matchExpressions.
func matchesExpression(labels, rule *yaml.Node) bool {
	label := get(labels, textAt(rule, "key"))
	listed := label != nil && slices.ContainsFunc(items(get(rule, "values")), func(n *yaml.Node) bool { return textAt(n) == label.Value })
	switch textAt(rule, "operator") {
	case "In":
		return listed
	case "NotIn":
		return !listed
	case "Exists":
		return label != nil
	case "DoesNotExist":
		return label == nil
	default:
		return false
	}
}

// covers reports whether a file, given by its path in the repository, is under the automation's update.path. It
// returns true if that cannot be determined: when the file's path is unknown, or update.path contains a variable.
func (a automation) covers(file string) bool {
	if file == "" || strings.Contains(a.folder, "${") {
		return true
	}
	relative, err := filepath.Rel(filepath.Join(".", a.folder), file)
	return err == nil && filepath.IsLocal(relative)
}
