package main

import (
	"encoding/json"
	"errors"
	"io"
	"text/tabwriter"
)

// format is the value of --output.
type format string

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "FORMAT" }

func (f *format) Set(value string) error {
	if value != "text" && value != "json" && value != "markdown" {
		return errors.New("use text or json; plan also accepts markdown")
	}
	*f = format(value)
	return nil
}

// print writes result as JSON under --output json. Otherwise it calls text, and aligns tab-separated columns.
func (a *app) print(result any, text func(io.Writer)) error {
	if a.format == "json" {
		encoder := json.NewEncoder(a.stdout)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(result)
	}
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	text(table)
	return table.Flush()
}

// printPartial prints the result of an operation that may also have failed. The operation's error
// takes precedence over an error from printing.
func (a *app) printPartial(result any, operationErr error, text func(io.Writer)) error {
	printErr := a.print(result, text)
	if operationErr != nil {
		return operationErr
	}
	return printErr
}
