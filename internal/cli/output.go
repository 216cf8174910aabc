package cli

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/axsync/axsync/internal/reconciler/report"
)

type format string

const (
	formatText     format = "text"
	formatJSON     format = "json"
	formatYAML     format = "yaml"
	formatMarkdown format = "markdown"
)

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(value string) error {
	if !slices.Contains([]format{formatText, formatJSON, formatYAML, formatMarkdown}, format(value)) {
		return errors.New("it must be text, json, yaml or markdown")
	}
	*f = format(value)
	return nil
}

func (f format) isData() bool { return f == formatJSON || f == formatYAML }

// print writes a command's result: data for a program, or what draw shows to a person.
func (a *app) print(data any, draw func(*report.Terminal)) error {
	out := bufio.NewWriter(a.stdout)
	switch a.output {
	case formatJSON:
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(data); err != nil {
			return err
		}
	case formatYAML:
		text, err := yaml.Marshal(data)
		if err != nil {
			return err
		}
		_, _ = out.Write(text) // Flush reports the error.
	case formatMarkdown:
		report.Fenced(out, draw)
	default:
		draw(a.terminal(a.stdout).Through(out))
	}
	return out.Flush()
}

func (a *app) terminal(out io.Writer) *report.Terminal {
	terminal := report.NewTerminal(out)
	terminal.Flags = a.typedFlags()
	return terminal
}

// list is the JSON of commands that give many things. Items is never null.
type list[T any] struct {
	Items []T `json:"items"`
}

func listOf[T any](items []T) list[T] { return list[T]{append([]T{}, items...)} }

func (a *app) printLines(data any, lines []string) error {
	if a.output != formatText {
		return a.print(data, func(terminal *report.Terminal) {
			for _, line := range lines {
				terminal.Verdict(line)
			}
		})
	}
	for _, line := range lines {
		if _, err := fmt.Fprintln(a.stdout, report.Plain(line)); err != nil {
			return err
		}
	}
	return nil
}

// columns aligns a heading and its rows, or says none if there are no rows.
func columns(rows [][]string, none string) []string {
	if len(rows) == 1 {
		return []string{none}
	}
	return report.Columns(rows)
}
