package portal

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/portal/internal/view"
)

// form turns a function of the API into the handler of an HTML form. The query of the form's address is that of the page which
// holds it, with the page's name in "page". The browser returns to that page or, if a run was started, goes to the run's. After an
// error the page is shown again with the message, and with what was typed.
func form[In, Out any](do func(call, In) (Out, error)) func(call) {
	return func(c call) {
		query := c.r.URL.Query()
		origin := findPage(query.Get("page"))
		c.key = query.Get("key")
		query.Del("page")
		query.Del("key")

		var in In
		var out Out
		err := c.r.ParseForm()
		if err != nil {
			err = classifyBodyError(err)
		} else {
			err = decodeForm(c.r.PostForm, &in)
		}
		if err == nil {
			out, err = do(c, in)
		}
		if err != nil {
			maps.Copy(query, c.r.PostForm)
			c.show(origin, query, err)
			return
		}
		query.Del(view.ControlParameter)
		location := view.URL(origin.name, query)
		if run, hasStarted := any(out).(started); hasStarted {
			location = view.URL("run", url.Values{"id": {run.Run}})
		}
		c.w.Header().Set("Location", location)
		c.w.WriteHeader(http.StatusSeeOther)
	}
}

// decodeForm decodes a form's fields as if they were those of a JSON object. An empty field is absent, a checkbox is true, a list
// may be separated by commas or spaces, and a map is a list of KEY=VALUE.
func decodeForm[In any](form url.Values, into *In) error {
	kinds := fieldKinds[In]()
	fields := map[string]any{}
	for name, values := range form {
		text := strings.TrimSpace(strings.Join(values, " "))
		words := view.Words(values)
		switch {
		case text == "":
		case kinds[name] == reflect.Bool:
			fields[name] = text != "false"
		case kinds[name] == reflect.Slice:
			fields[name] = words
		case kinds[name] == reflect.Map:
			pairs, err := pairsOf(name, words)
			if err != nil {
				return err
			}
			fields[name] = pairs
		default:
			fields[name] = text
		}
	}
	encoded, _ := json.Marshal(fields) // texts always encode
	return decode(bytes.NewReader(encoded), into)
}

func pairsOf(field string, words []string) (map[string]string, error) {
	pairs := map[string]string{}
	for _, word := range words {
		key, value, isPair := strings.Cut(word, "=")
		if _, isRepeated := pairs[key]; !isPair || isRepeated {
			return nil, badField(field, "%.100q is not NAME=VALUE, or repeats a name; write shop=main, with no space around the =", word)
		}
		pairs[key] = value
	}
	return pairs, nil
}

// fieldKinds returns the kind of each field of a request, by its JSON name.
func fieldKinds[In any]() map[string]reflect.Kind {
	kinds := map[string]reflect.Kind{}
	for field := range reflect.TypeFor[In]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		kinds[name] = field.Type.Kind()
	}
	return kinds
}

// optionsIn returns the parameters of a page that are options of a request, and are not empty.
func optionsIn[In any](query url.Values) url.Values {
	kinds, options := fieldKinds[In](), maps.Clone(query)
	maps.DeleteFunc(options, func(name string, values []string) bool {
		return kinds[name] == reflect.Invalid || name == "expect" || strings.Join(values, "") == ""
	})
	return options
}
