package armtemplate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// document is a JSON file, or what Bicep made of a file.
type document struct {
	// name is the file's, as errors show it.
	name string
	// text is strict JSON. If it is the file's own, its lines are still the file's.
	text     string
	compiled bool
}

// parse takes the JSON that ARM's tools do: with comments, trailing commas, and line breaks in strings.
func parse(name, text string) (document, error) {
	d := document{name: name, text: standardise(text)}
	return d, d.decode(new(json.RawMessage))
}

func standardise(text string) string {
	out := make([]byte, 0, len(text))
	comma := -1 // where the last one is, while only space has followed it
	for i := 0; i < len(text); i++ {
		switch c, rest := text[i], text[i:]; {
		case strings.HasPrefix(rest, "//"):
			line, _, _ := strings.Cut(rest, "\n")
			i += len(line) - 1
		case strings.HasPrefix(rest, "/*"):
			comment, _, closed := strings.Cut(rest[2:], "*/")
			if !closed {
				return string(out) + "/" // which the parser will stumble on
			}
			out = append(out, " "+strings.Repeat("\n", strings.Count(comment, "\n"))...)
			i += len(comment) + 3
		case c == '"':
			literal := rest[:stringLength(rest)]
			// The breaks are made up for after the string, so that later lines keep their numbers.
			out = append(out, rawBreaks.Replace(literal)+strings.Repeat("\n", strings.Count(literal, "\n"))...)
			i, comma = i+len(literal)-1, -1
		case c == ',':
			out, comma = append(out, c), len(out)
		case c == ' ' || c == '\t' || c == '\n' || c == '\r':
			out = append(out, c)
		default:
			if comma >= 0 && (c == '}' || c == ']') {
				out[comma] = ' '
			}
			out, comma = append(out, c), -1
		}
	}
	return string(out)
}

// rawBreaks leaves a break after a backslash for the parser to refuse: escaped, it would turn into a letter.
var rawBreaks = strings.NewReplacer(`\\`, `\\`, "\\\n", "\\\n", "\\\t", "\\\t", "\n", `\n`, "\t", `\t`)

// stringLength counts to the end of the string with which a text begins.
func stringLength(text string) int {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(text)
}

func (d document) decode(into any) error {
	err := json.Unmarshal([]byte(d.text), into)
	if syntax, is := errors.AsType[*json.SyntaxError](err); is {
		advice := "correct it, or leave the file out with --exclude"
		if isParameterFile(d.name) { // which its template reads all the same
			advice = "correct it"
		}
		return problem.List{d.at(int(syntax.Offset)-1, fmt.Sprintf("not valid JSON: %v; %s", syntax, advice))}
	}
	if mismatch, is := errors.AsType[*json.UnmarshalTypeError](err); is {
		kind, _, _ := strings.Cut(mismatch.Value, " ")
		return problem.List{d.at(int(mismatch.Offset)-1, fmt.Sprintf("ARM takes no %s here; correct it", kind))}
	}
	return err
}

func (d document) at(offset int, message string) problem.Problem {
	p := problem.Problem{File: d.name, Message: message}
	if !d.compiled {
		p.Line = 1 + strings.Count(d.text[:max(0, offset)], "\n")
	}
	return p
}

// about places a problem at the last of a chain of keys, or as far as that is found.
func (d document) about(keys []string, format string, args ...any) problem.Problem {
	offset := 0
	for _, key := range keys {
		if len(key) > longestName {
			break
		}
		if found := regexp.MustCompile(`(?i)"` + regexp.QuoteMeta(key) + `"\s*:`).FindStringIndex(d.text[offset:]); found != nil {
			offset += found[1]
		}
	}
	return d.at(offset, fmt.Sprintf(format, args...))
}

// compact keeps the order of keys and the digits of numbers.
func compact(valid []byte) json.RawMessage {
	var out bytes.Buffer
	_ = json.Compact(&out, valid)
	return out.Bytes()
}

// encode leaves <, > and & as they are. It is given only what came from JSON.
func encode(value any) json.RawMessage {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return bytes.TrimSpace(out.Bytes())
}

// tree decodes JSON of no fixed shape, and keeps the digits of numbers.
func tree(valid []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(valid))
	decoder.UseNumber()
	_ = decoder.Decode(&value)
	return value
}

// texts returns every string in a tree.
func texts(value any) (all []string) {
	switch value := value.(type) {
	case string:
		return []string{value}
	case []any:
		for _, item := range value {
			all = append(all, texts(item)...)
		}
	case map[string]any:
		for _, item := range value {
			all = append(all, texts(item)...)
		}
	}
	return all
}
