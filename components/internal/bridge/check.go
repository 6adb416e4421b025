package bridge

import (
	"regexp"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/internal/check"
	"github.com/fluxfleet/fluxfleet/components/internal/input"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

var (
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	notInName    = regexp.MustCompile(`[^A-Za-z0-9_]+`)
	placeholder  = regexp.MustCompile(`\$\{([^}]*)\}`)
)

// Check records the errors in a sync's values that can be found before any output is known.
func Check(at check.Place, values, secrets, helmValues pulumi.Map) {
	given := func(name string) bool { return values[name] != nil || secrets[name] != nil }
	for _, group := range []struct {
		key    string
		inputs pulumi.Map
	}{{"values", values}, {"secrets", secrets}} {
		at := at.At(group.key)
		known := map[string]string{}
		for _, name := range check.Keys(group.inputs) {
			CheckName(at.At(name), name)
			if stem, isCompanion := strings.CutSuffix(name, fluxapi.JSONSuffix); isCompanion && given(stem) {
				at.At(name).Fail("this is the name of %s's JSON companion; choose another", stem)
			}
			if data, isKnown := input.Data(group.inputs[name]); isKnown {
				text, err := textOf(data)
				known[name] = text
				at.At(name).Include(err)
			}
		}
		_, err := withCompanions(known)
		at.Include(err)
	}
	for _, name := range check.Keys(secrets) {
		if values[name] != nil {
			at.At("secrets", name).Fail("%s is also one of the values; keep one", name)
		}
	}
	at.At("helmValues").Include(checkHelm(helmValues))
}

// CheckName records a problem if Flux cannot substitute a name, or fluxfleet reserves it. One invalid name would
// fail the whole Kustomization, even if no manifest uses it.
func CheckName(at check.Place, name string) {
	switch {
	case !variableName.MatchString(name):
		better := notInName.ReplaceAllString(name, "_")
		if !variableName.MatchString(better) {
			better = "_" + better
		}
		at.Fail("Flux cannot substitute the name %q, which may hold only letters, digits and underscores; use %s", name, better)
	case isReserved(name):
		at.Fail("fluxfleet sets %s itself; choose another name", name)
	}
}

func isReserved(name string) bool {
	_, isBuiltIn := Location{}.builtIns()[strings.TrimSuffix(name, fluxapi.JSONSuffix)]
	return isBuiltIn || name == fluxapi.ValuesTokenVariable
}

// CheckPath records a problem for each ${name} in a path that is not a plain value.
func CheckPath(at check.Place, path string, values, secrets pulumi.Map, builtIns pulumi.StringMap) {
	known := slices.Concat(check.Keys(values), check.Keys(builtIns))
	for _, match := range placeholder.FindAllStringSubmatch(path, -1) {
		name := match[1]
		if secrets[name] != nil {
			at.Include(errSecretInPath(name))
		} else if !slices.Contains(known, name) {
			at.Fail("there is no value %q for this path; add it, or %s", name, problem.Suggest(name, known))
		} else if text, isLiteral := values[name].(pulumi.String); isLiteral {
			_, err := expand(match[0], map[string]string{name: string(text)})
			at.Include(err)
		}
	}
}
