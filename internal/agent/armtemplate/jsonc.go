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

// document is a JSON file, or the JSON that Bicep compiled from a file.
type document struct {
	// name is the file's path, as errors show it.
	name string
	// text is strict JSON. Unless it was compiled, its line numbers are those of the file.
	text     string
	compiled bool
}

// parse accepts the JSON dialect of ARM's tools, which allows comments, trailing commas and line breaks in strings.
func parse(name, text string) (document, error) {
	d := document{name: name, text: standardise(text)}
	return d, d.decode(new(json.RawMessage))
}

// standardise converts that dialect to strict JSON, and keeps the line numbers.
func standardise(text string) string {
	out := make([]byte, 0, len(text))
	comma := -1 // the offset of the last comma in out, while only white space has followed it
	for i := 0; i < len(text); i++ {
		c, rest := text[i], text[i:]
		switch {
		case strings.HasPrefix(rest, "//"):
			line, _, _ := strings.Cut(rest, "\n")
			i += len(line) - 1
		case strings.HasPrefix(rest, "/*"):
			comment, _, closed := strings.Cut(rest[2:], "*/")
			if !closed {
				return string(out) + "/" // makes the JSON parser report an error at this line
			}
			out = append(out, " "+strings.Repeat("\n", strings.Count(comment, "\n"))...)
			i += len(comment) + 3
		case c == '"':
			literal := rest[:stringLength(rest)]
			// Add the escaped line breaks back after the string, so that later lines keep their numbers.
			out = append(out, rawBreaks.Replace(literal)+strings.Repeat("\n", strings.Count(literal, "\n"))...)
			i += len(literal) - 1
			comma = -1
		case c == ',':
			comma = len(out)
			out = append(out, c)
		case c == ' ' || c == '\t' || c == '\n' || c == '\r':
			out = append(out, c)
		default:
			if comma >= 0 && (c == '}' || c == ']') {
				out[comma] = ' '
			}
			out = append(out, c)
			comma = -1
		}
	}
	return string(out)
}

// rawBreaks escapes line breaks and tabs. One that follows a backslash is left for the parser to reject, because
// escaping it would turn it into the letter n or t.
var rawBreaks = strings.NewReplacer(`\\`, `\\`, "\\\n", "\\\n", "\\\t", "\\\t", "\n", `\n`, "\t", `\t`)

// stringLength returns the length of the string literal at the start of a text, including its quotes.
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
		if isParameterFile(d.name) { // --exclude does not stop its template from reading it
			advice = "correct it"
		}
		return problem.List{d.at(int(syntax.Offset)-1, fmt.Sprintf("not valid JSON: %v; %s", syntax, advice))}
	}
	if mismatch, is := errors.AsType[*json.UnmarshalTypeError](err); is {
		kind, _, _ := strings.Cut(mismatch.Value, " ")
		return problem.List{d.at(int(mismatch.Offset)-1, fmt.Sprintf("ARM does not accept a JSON %s here; correct it", kind))}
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

// problemAt returns a problem at the line of the last key in a chain of keys, or of the last one that is found.
func (d document) problemAt(keys []string, format string, args ...any) problem.Problem {
	offset := 0
	for _, key := range keys {
		if len(key) > maxNameLength {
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

// encode marshals without escaping <, > and &. It cannot fail, because its values were decoded from JSON.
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
