package aximport

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/axsync/axsync/manifest"
)

var (
	// Wider than the loader's rule: a false alarm costs a flag, and a miss puts a secret into Git.
	isSecretName = regexp.MustCompile(`(?i)((^|[_-])(KEY|PASS|PASSWD|PASSPHRASE|AUTH|PAT|DSN)|APIKEY|TOKEN|_PWD)(_\d+)?$|SECRET|PASSWORD|CREDENTIAL`).MatchString
	// assignsSecret matches in a flag, a shell line, a URL's query or an env file.
	assignsSecret = regexp.MustCompile(`(?i)(api[_-]?key|token|secret|password)=["']?[^\s"'$&]`).MatchString
	notInVariable = regexp.MustCompile(`[^A-Z0-9]+`)
)

// nodeOf reads the next JSON value, keeping the order of its keys and the spelling of its numbers.
func nodeOf(decoder *json.Decoder) (*yaml.Node, error) {
	token, err := decoder.Token()
	if err != nil {
		return nil, err
	}
	switch token := token.(type) {
	case nil:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}, nil
	case string:
		node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: token}
		// As a block, text that starts with space does not always read back.
		if strings.TrimLeftFunc(token, unicode.IsSpace) != token {
			node.Style = yaml.DoubleQuotedStyle
		}
		return node, nil
	case json.Delim:
		node := &yaml.Node{Kind: yaml.MappingNode}
		if token == '[' {
			node.Kind = yaml.SequenceNode
		}
		for decoder.More() {
			child, err := nodeOf(decoder)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err := decoder.Token()
		return node, err
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(token)}, nil
}

func toYAML(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	err := encoder.Close()
	return text.Bytes(), err
}

// scrub takes the secrets out of an object, and keeps its other text from being read as variables.
// Field is the node's key, or for an env value the variable's name.
func (f *Fleet) scrub(key manifest.Key, field string, node *yaml.Node) {
	switch node.Kind {
	case yaml.SequenceNode:
		previous := ""
		for _, item := range node.Content {
			// An argument is named by the flag before it, as in: --api-key VALUE.
			name := field
			if strings.HasPrefix(previous, "--") && !strings.HasPrefix(item.Value, "-") && isSecretName(previous) {
				name = previous
			}
			previous = item.Value
			f.scrub(key, name, item)
		}
	case yaml.MappingNode:
		if field == "secretKey" {
			return // It only names a Secret.
		}
		for pair := range slices.Chunk(node.Content, 2) {
			name := pair[0].Value
			if field == "env" && name == "value" {
				name = node.Content[1].Value
			}
			f.scrub(key, name, pair[1])
		}
	default:
		if node.Tag == "!!str" && node.Value != "" {
			node.Value = f.scrubText(key, field, node.Value)
		}
	}
}

func (f *Fleet) scrubText(key manifest.Key, field, text string) string {
	if field == "repo" || field == "endpoint" {
		if address, err := url.Parse(text); err == nil && address.User != nil && strings.HasPrefix(address.Scheme, "http") {
			f.note(key, "secret", "the credentials in a %s URL are dropped. Let a Gateway add them, with replaceHeaders", field)
			address.User = nil
			text = address.String()
		}
	}
	if isSecretName(field) || strings.Contains(text, "=") && assignsSecret(text) || manifest.KeyIn(text) != "" {
		variable := f.variableFor(field, text)
		f.note(key, "secret", "the value of %s looks like a secret, and is now the variable %s", field, variable)
		return "${" + variable + "}"
	}
	return strings.ReplaceAll(text, "${", "$${")
}

// variableFor gives equal values one variable, and different values different ones.
func (f *Fleet) variableFor(field, secret string) string {
	if variable, known := f.variables[secret]; known {
		return variable
	}
	base := strings.TrimLeft(notInVariable.ReplaceAllString(strings.ToUpper(field), "_"), "_0123456789")
	if !isSecretName(base) {
		base = "SECRET_" + base
	}
	variable := base
	for f.uses[variable] > 0 {
		f.uses[base]++
		variable = fmt.Sprintf("%s_%d", base, f.uses[base])
	}
	f.uses[variable], f.variables[secret] = 1, variable
	f.Variables = append(f.Variables, variable)
	return variable
}
