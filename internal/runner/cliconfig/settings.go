// Package cliconfig writes the settings of agents' CLIs, and checks that their MCP servers answer.
package cliconfig

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/axsync/axsync/internal/runner/durable"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/launch/agentcli"
)

const maxSettingsBytes = 16 << 20

// table is untyped, because all that another program keeps in its settings must survive.
type table = agentcli.Entries

// Wanted is what a CLI's settings are made from.
type Wanted struct {
	Model   *launch.Model     `json:"model,omitempty"`
	Servers []agentcli.Server `json:"mcpServers,omitempty"`
}

// entry is one value in a settings file, below some tables.
type entry struct {
	tables   []string
	key      string
	value    any
	isServer bool
}

func (w Wanted) entries(cli agentcli.CLI) (entries []entry) {
	for path, value := range withoutEmpty(cli.Settings(cli.ModelOf(w.Model))) {
		keys := strings.Split(path, ".")
		entries = append(entries, entry{tables: keys[:len(keys)-1], key: keys[len(keys)-1], value: value})
	}
	for _, server := range w.Servers {
		entries = append(entries, entry{[]string{cli.ServersKey}, server.Name, withoutEmpty(cli.Server(server)), true})
	}
	return entries
}

func withoutEmpty(entries table) table {
	maps.DeleteFunc(entries, func(_ string, value any) bool { return value == "" || canonical(value) == "null" })
	return entries
}

// in returns the table that holds the entry, and makes it if need be.
func (e entry) in(settings table) (table, error) {
	for _, name := range e.tables {
		if settings[name] == nil {
			settings[name] = table{}
		}
		inner, isTable := settings[name].(table)
		if !isTable {
			return nil, errors.New(name + " in its settings is not a table")
		}
		settings = inner
	}
	return settings, nil
}

// Merge brings a settings file from what was wanted before to what is wanted now. An entry that
// someone else wrote or changed stays, and is an error if it hides a server.
func Merge(cli agentcli.CLI, file string, before, now Wanted) error {
	if target, err := filepath.EvalSymlinks(file); err == nil {
		file = target
	}
	settings, err := read(file)
	if err != nil {
		return err
	}
	original := canonical(settings)
	for _, e := range before.entries(cli) {
		if holder, err := e.in(settings); err == nil && canonical(holder[e.key]) == canonical(e.value) {
			delete(holder, e.key)
		}
	}
	var hidden error
	for _, e := range now.entries(cli) {
		switch holder, err := e.in(settings); {
		case err != nil:
			hidden = err
		case holder[e.key] == nil:
			holder[e.key] = e.value
		case e.isServer && canonical(holder[e.key]) != canonical(e.value):
			hidden = errors.New("its settings have another server of the same name")
		}
	}
	if canonical(settings) == original {
		return hidden
	}
	return cmp.Or(write(file, settings), hidden)
}

func canonical(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func isTOML(file string) bool { return filepath.Ext(file) == ".toml" }

func read(file string) (table, error) {
	text, err := durable.ReadRegular(file, maxSettingsBytes)
	settings := table{}
	switch {
	case errors.Is(err, fs.ErrNotExist), err == nil && len(bytes.TrimSpace(text)) == 0:
		return settings, nil
	case err != nil:
		return nil, err
	case isTOML(file):
		err = toml.Unmarshal(text, &settings)
	default:
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		err = decoder.Decode(&settings)
	}
	if err != nil || settings == nil {
		// The parser's error could quote a key that is kept there.
		return nil, errors.New("its settings are not plain JSON or TOML")
	}
	return settings, nil
}

func write(file string, settings table) error {
	marshal := func(value any) ([]byte, error) { return json.MarshalIndent(value, "", "  ") }
	if isTOML(file) {
		marshal = toml.Marshal
	}
	text, err := marshal(settings)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		return err
	}
	return durable.WriteSynced(file, text)
}
