package provider

import (
	"cmp"
	"errors"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/common/workspace"
	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/fluxfleet/fluxfleet/components/internal/input"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/yamlfile"
)

// projectRuntime returns the language of the program, or "". A request does not say it, but Pulumi starts a plugin in
// the project's folder.
func projectRuntime() string {
	path, err := workspace.DetectProjectPath()
	if err != nil {
		return ""
	}
	project, err := workspace.LoadProject(path)
	if err != nil {
		return ""
	}
	return project.Runtime.Name()
}

// wording writes a component's errors with the names that the user's program has, and without its secrets.
type wording struct {
	args reflect.Type
	// renamed holds the keys that the language spells differently.
	renamed map[string]string
	// secrets are the texts that a message must not contain, longest first.
	secrets []string
	// outputs holds the path of each output that is text, by that text in quotes.
	outputs map[string][]problem.Path
}

func wordingOf(runtime string, args reflect.Type, values property.Map) wording {
	w := wording{args: args, renamed: map[string]string{}, outputs: map[string][]problem.Path{}}
	w.addOutputs(property.New(values), nil)
	slices.SortFunc(w.secrets, func(a, b string) int { return len(b) - len(a) })
	if runtime == "python" {
		w.addPythonNames(args)
		for _, key := range append(providerFlags(), clusterIdentifier) {
			w.renamed[key] = pythonName(key)
		}
	}
	return w
}

// addOutputs records the outputs and the secrets in a value.
func (w *wording) addOutputs(v property.Value, at problem.Path) {
	addChild := func(key string, child property.Value) {
		w.addOutputs(child.WithSecret(child.Secret() || v.Secret()), at.To(key))
	}
	switch {
	case v.IsMap():
		for key, entry := range v.AsMap().All {
			addChild(key, entry)
		}
	case v.IsArray():
		for i, item := range v.AsArray().All {
			addChild(strconv.Itoa(i), item)
		}
	case v.IsString() && v.AsString() != "" && isOutput(v):
		quoted := strconv.Quote(v.AsString())
		w.outputs[quoted] = append(w.outputs[quoted], at)
		if v.Secret() {
			w.secrets = append(w.secrets, v.AsString())
		}
	}
}

func (w wording) addPythonNames(t reflect.Type) {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		w.addPythonNames(t.Elem())
	case reflect.Struct:
		for _, f := range inputFields(t) {
			w.renamed[f.Key] = pythonName(f.Key)
			w.addPythonNames(f.Type)
		}
	}
}

var capital = regexp.MustCompile(`[A-Z]`)

// pythonName agrees with Pulumi's generator for a key without two capitals in a row.
func pythonName(key string) string { return strings.ToLower(capital.ReplaceAllString(key, "_$0")) }

// reword returns an error with the language's names in its paths and in its messages.
func (w wording) reword(err error) error {
	list, isList := errors.AsType[problem.List](err)
	if !isList {
		list = problem.List{w.problemOf(err)}
	}
	list = list.Map(w.message)
	for i, p := range list {
		if len(p.Path) > 0 {
			list[i].Path = problem.Path{w.path(w.args, p.Path).String()}
		}
	}
	return list
}

// fromSDK matches what Pulumi's Go SDK puts before the error of an output. The property that it names is a child's.
var fromSDK = regexp.MustCompile(`^(waiting for RPCs: |marshaling properties: |awaiting input property "\w+": |resolving options: )+`)

// problemOf returns an error that arose after the validation. If it begins by quoting one output, it gets that output's path.
func (w wording) problemOf(err error) problem.Problem {
	p := problem.Problem{Message: fromSDK.ReplaceAllString(err.Error(), "")}
	quoted, _ := strconv.QuotedPrefix(p.Message)
	if concealed, isConcealed := errors.AsType[*input.ConcealedError](err); isConcealed {
		quoted, _ = strconv.QuotedPrefix(concealed.Cause.Error())
	}
	if paths := w.outputs[quoted]; len(paths) == 1 {
		p.Path = paths[0]
	}
	return p
}

// keyOrQuotation matches a word that may be a key. It matches the user's own quoted text as a whole, which no key equals.
var keyOrQuotation = regexp.MustCompile(`did you mean "\w+"|"(?:[^"\\\n]|\\.)*"|[\w/-]+`)

func (w wording) message(text string) string {
	for _, secret := range w.secrets {
		text = input.Hide(text, secret)
	}
	return keyOrQuotation.ReplaceAllStringFunc(text, func(match string) string {
		key := strings.TrimSuffix(strings.TrimPrefix(match, `did you mean "`), `"`)
		return strings.Replace(match, key, w.name(key), 1)
	})
}

func (w wording) name(key string) string { return cmp.Or(w.renamed[key], key) }

// path returns a path below a type in Pulumi's notation, as in syncs["a-b"].kustomizations.apps.patches[0].
func (w wording) path(t reflect.Type, keys problem.Path) resource.PropertyPath {
	if len(keys) == 0 {
		return nil
	}
	key, rest := keys[0], keys[1:]
	switch t.Kind() {
	case reflect.Pointer:
		return w.path(t.Elem(), keys)
	case reflect.Map:
		return append(resource.PropertyPath{key}, w.path(t.Elem(), rest)...)
	case reflect.Slice:
		if index, err := strconv.Atoi(key); err == nil {
			return append(resource.PropertyPath{index}, w.path(t.Elem(), rest)...)
		}
	case reflect.Interface: // free-form data
		if index, err := strconv.Atoi(key); err == nil {
			return append(resource.PropertyPath{index}, w.path(t, rest)...)
		}
	case reflect.Struct:
		joined := strings.Split(key, ".") // the agent's problems have several keys in one step
		if f, isKnown := yamlfile.Find(inputFields(t), joined[0]); isKnown {
			return append(resource.PropertyPath{w.name(f.Key)}, w.path(f.Type, slices.Concat(joined[1:], rest))...)
		}
	}
	return append(resource.PropertyPath{key}, w.path(anyInput, rest)...)
}
