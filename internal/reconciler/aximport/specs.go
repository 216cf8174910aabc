package aximport

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/manifest"
)

type taskSpec struct {
	Image      string          `json:"image,omitempty"`
	Command    []string        `json:"command,omitempty"`
	Env        []envVariable   `json:"env,omitempty"`
	Resources  json.RawMessage `json:"resources,omitempty"`
	Workspaces []binding       `json:"workspaces,omitempty"`
	Gateway    struct {
		Name string `json:"name"`
	} `json:"gateway,omitzero"`
	Suspend bool `json:"suspend,omitempty"`
	Debug   bool `json:"debug,omitempty"`
}

type envVariable struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

type binding struct {
	Name string `json:"name"`
	Path string `json:"path,omitempty"`
	Goal string `json:"goal,omitempty"`
}

type gatewaySpec struct {
	Listeners json.RawMessage `json:"listeners,omitempty"`
	Egress    struct {
		Allowlist struct {
			Hosts []allowedHost `json:"hosts,omitempty"`
		} `json:"allowlist"`
	} `json:"egress"`
}

type allowedHost struct {
	Host string `json:"host"`
	Port int    `json:"port,omitempty"`
}

// edit is strict, so that a field of a later AX is never dropped in silence.
func edit[Spec any](stored json.RawMessage, change func(*Spec)) (json.RawMessage, error) {
	var spec Spec
	decoder := json.NewDecoder(bytes.NewReader(stored))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&spec); err != nil {
		return nil, err
	}
	change(&spec)
	return json.Marshal(spec)
}

func (f *Fleet) adaptTask(key manifest.Key, spec *taskSpec) {
	exists := func(kind manifest.Kind, name string) bool {
		return f.stored[manifest.Key{Kind: kind, Atespace: key.Atespace, Name: name}]
	}
	const implied = "; now it reaches only its Git remotes, MCP endpoints and Model. Give it a Gateway"
	switch name := spec.Gateway.Name; {
	case name == "":
		f.note(key, "allow-all", "with no Gateway it could reach every host"+implied)
	case !exists(manifest.KindGateway, name):
		f.note(key, "allow-all", "its Gateway %q does not exist, so it could reach every host"+implied, name)
		spec.Gateway.Name = ""
	}
	spec.Workspaces = slices.DeleteFunc(spec.Workspaces, func(bound binding) bool {
		missing := !exists(manifest.KindWorkspace, bound.Name)
		if missing {
			f.note(key, "missing-workspace", "its Workspace %q does not exist; AX gave it an empty folder, and the binding is dropped", bound.Name)
		}
		return missing
	})
	spec.Env = slices.DeleteFunc(spec.Env, func(variable envVariable) bool { return variable.Name == "" })
	if spec.Image == "" {
		f.needsDefaultImage = true
	}
	if bytes.Contains(spec.Resources, []byte(`"limits"`)) {
		f.note(key, "limits", "AX ignored its limits, and they now hold")
	}
}

func (f *Fleet) adaptGateway(key manifest.Key, spec *gatewaySpec) {
	hosts := &spec.Egress.Allowlist.Hosts
	if len(*hosts) == 0 {
		f.note(key, "allow-all", "with no hosts it allowed all of them, and now allows none. List the hosts that its tasks need")
	}
	var kept []string
	*hosts = slices.DeleteFunc(*hosts, func(allowed allowedHost) bool {
		switch err := egress.CheckHost(strings.ToLower(allowed.Host)); {
		case allowed.Host == "0.0.0.0/0":
			f.note(key, "allow-all", "0.0.0.0/0 allowed every host, and is dropped. List the hosts that its tasks need")
		case err != nil:
			f.note(key, "address-rule", "%q is dropped: Substrate v1 has rules only for host names", allowed.Host)
		default:
			if allowed.Host == egress.AnyHost {
				f.note(key, "allow-all", "* is kept, and still allows every host name")
			}
			kept = append(kept, fmt.Sprintf("%s:%d", allowed.Host, cmp.Or(allowed.Port, 443)))
			return false
		}
		return true
	})
	if len(kept) > 0 {
		f.note(key, "ports", "AX opened every port of its hosts; now only %s", strings.Join(kept, ", "))
	}
}
