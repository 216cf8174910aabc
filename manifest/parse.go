package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/axsync/axsync/egress"
)

const defaultAtespace = "default"

// document is one object as its own manifest describes it, before references are followed.
type document struct {
	Object
	// broken says that the document has errors. It still answers references to its name.
	broken bool
	// mayBeMisplaced says that an error is outside its spec, so its atespace may be misread.
	mayBeMisplaced bool
	// sensitive says that a secret variable went into text outside env values.
	sensitive bool

	// One of these is set, by Kind.
	task      *taskSpec
	workspace *Workspace
	gateway   *Gateway
	model     *Model
	layer     *layer
}

// reference is a name that must exist in the referrer's atespace.
type reference struct {
	name string
	at   Position
	// hidden keeps a name that is an env value out of messages.
	hidden bool
}

func (r reference) or(fallback reference) reference {
	if r.name == "" {
		return fallback
	}
	return r
}

func (v value) reference() reference { return reference{name: v.label(), at: v.position()} }

// namedReference reads an optional {name: …} block.
func (v value) namedReference() reference {
	if v.is(yaml.ScalarNode) {
		v.wants(yaml.MappingNode, "write {name: "+cmp.Or(v.label(), "NAME")+"}")
	}
	if !v.expect(yaml.MappingNode) {
		return reference{}
	}
	return v.fields("name").get("name").required().reference()
}

// parsed is what one file's content means within a scope.
type parsed struct {
	findings
	documents      []*document
	variablesInEnv []string
	// templates is nil once they are expanded; load counts them either way.
	templates []*template
	load      matrixLoad
	// mayHold lists the groups of implicit kinds that a part which could not be read may have documents of.
	mayHold []Key
	// illegible says why a file shows no document, though it has no error.
	illegible     string
	kustomization *kustomization
}

func parseFile(name string, content []byte, s *scope) parsed {
	var p parsed
	d := &decoder{file: name, scope: s}
	readsAll, hasText, hasStructure := true, false, false
	err := eachBoundedDocument(content, func(node *yaml.Node) {
		hasText, hasStructure = hasText || node.Kind == yaml.ScalarNode, hasStructure || node.Kind != yaml.ScalarNode
		if isKustomization(name) && p.kustomization == nil {
			p.kustomization = readKustomization(name, node)
		}
		readsAll = p.readDocument(d.root(node)) && readsAll
	})
	switch {
	case err != nil:
		d.add(p.explain(name, content, err))
	case len(d.errors) > 0:
		if stray, found := findStrayText(content, slices.MinFunc(d.errors, byPosition)); found {
			d.add(stray)
		}
	case len(content) == 0:
		p.illegible = "it is empty, as a failed command or a crash leaves a file"
	case hasText && !hasStructure:
		p.illegible = "it holds only text, and no YAML document"
	}
	if err != nil || !readsAll {
		p.mayHold = s.groupsIn(content)
	}
	p.findings, p.variablesInEnv = d.finish(), distinct(d.variablesInEnv)
	return p
}

func byPosition(a, b Diagnostic) int { return ComparePositions(a.Position, b.Position) }

// readDocument reports whether it is known what the document defines, if anything.
func (p *parsed) readDocument(root value) (isKnown bool) {
	d := root.d
	if root.isUnderSops() {
		d.add(sopsDisguise.problem(d.file, hasSign([]byte(topField(root, "apiVersion").literal()))))
		return false
	}
	if root.is(yaml.ScalarNode) && strings.Contains(root.node.Value, ":") && hasSign([]byte(root.node.Value)) {
		d.add(errorAt(root.position(), "this looks like a manifest, but reads as one piece of text", "put a plain space after each colon"))
		return false
	}
	var isManifest bool
	isKnown = d.succeeds(func() { isManifest = root.isManifest() })
	if !isManifest {
		return isKnown
	}
	if t := root.template(); t != nil {
		p.templates = append(p.templates, t)
		p.load.add(matrixLoad{t.matrix.size, t.bytes}, +1)
		return isKnown
	}
	doc := root.document()
	if doc != nil {
		p.documents = append(p.documents, doc)
	}
	return isKnown && doc != nil && !doc.mayBeMisplaced
}

// explain words the error of a file that does not parse.
func (p *parsed) explain(name string, content []byte, err error) Diagnostic {
	problem := unreadableYAML(name, content, err)
	switch {
	case len(p.documents)+len(p.templates) > 0:
	case belongsToAnotherTool(content):
		problem.Severity, problem.Message, problem.Fix = SeverityWarning, "skipped as another tool's file: "+problem.Message, excludeAdvice
		p.illegible = "it does not parse, and looks like another tool's file"
	case !hasSign(content):
		problem.Fix = strings.TrimPrefix(problem.Fix+"; "+excludeAdvice, "; ")
	}
	return problem
}

// eachBoundedDocument is eachDocument for a file that may hold anything.
func eachBoundedDocument(content []byte, visit func(*yaml.Node)) error {
	if err := checkDensity(content); err != nil {
		return err
	}
	return eachDocument(content, visit)
}

// eachDocument visits the documents that are not empty.
func eachDocument(content []byte, visit func(*yaml.Node)) error {
	stream := yaml.NewDecoder(bytes.NewReader(withoutInnerMarks(content)))
	budget := budgetFor(len(content))
	for {
		var node yaml.Node
		if err := stream.Decode(&node); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := budget.spend(&node, 0); err != nil {
			return &limitError{err, node.Line}
		}
		if len(node.Content) > 0 && node.Content[0].Tag != "!!null" {
			visit(dereference(node.Content[0]))
		}
	}
}

// withoutInnerMarks drops the byte order marks that joined files bring, in UTF-8 and in UTF-16 of either order.
// The parser decodes the text itself, since it reports bytes that a decoder would replace.
func withoutInnerMarks(content []byte) []byte {
	newline, mark := "\n", "\ufeff"
	switch start := string(content[:min(len(content), 2)]); start {
	case "\xff\xfe":
		newline, mark = "\n\x00", start
	case "\xfe\xff":
		newline, mark = "\x00\n", start
	}
	if joint := []byte(newline + mark); bytes.Contains(content, joint) {
		return bytes.ReplaceAll(content, joint, []byte(newline))
	}
	return content
}

type limitError struct {
	error
	line int
}

var syntaxErrorLine = regexp.MustCompile(`^line (\d+): `)

func unreadableYAML(name string, content []byte, err error) Diagnostic {
	if limit, ok := errors.AsType[*limitError](err); ok {
		return errorAt(Position{File: name, Line: limit.line}, "the file is over a limit: "+limit.Error(), "")
	}
	cause, line := strings.TrimPrefix(err.Error(), "yaml: "), 1
	if match := syntaxErrorLine.FindStringSubmatch(cause); match != nil {
		line, _ = strconv.Atoi(match[1])
		cause = cause[len(match[0]):]
	}
	if strings.Contains(cause, "unknown anchor") {
		// The parser quotes the name, which may be an unquoted password. It gives no line.
		cause, line = "an alias names no anchor; text that starts with * needs quotes", 0
	}
	problem, _ := findStrayText(content, errorAt(Position{File: name, Line: line}, "invalid YAML: "+cause, ""))
	return problem
}

// document decodes a manifest. It returns nil for one without a usable identity.
func (v value) document() *document {
	if !v.d.allowance.spendOnDocument(v.node) {
		return nil
	}
	d := v.d
	d.subject, d.sensitive, d.keyLiterals = "a manifest", false, nil
	faults := d.faults
	top := v.fields("apiVersion", "kind", "metadata", "spec", "status")
	kind := top.get("kind").required()
	top.get("apiVersion").checkVersion(Kind(kind.literal()))
	if !slices.Contains(documentKinds, kind.literal()) {
		if kind.isSet() {
			kind.fail(quote(kind.node.Value)+" is not known",
				cmp.Or(DidYouMean(kind.node.Value, documentKinds), "the kinds are "+strings.Join(documentKinds, ", ")))
		}
		return nil
	}
	d.subject = "a " + kind.node.Value
	doc := &document{Object: Object{Key: Key{Kind: Kind(kind.node.Value)}, Position: v.position()}}
	uid := top.get("metadata").metadata(&doc.Object)
	doc.mayBeMisplaced = d.faults > faults
	if d.member != nil {
		d.member.identify(&doc.Object)
	}
	switch spec := top.get("spec"); doc.Kind {
	case KindTask:
		doc.task = spec.task(doc.Key, uid)
		doc.KeyLiterals = d.keyLiterals
	case KindWorkspace:
		doc.workspace = spec.workspace(doc.Object)
		doc.workspace.KeyLiterals = d.keyLiterals
	case KindGateway:
		doc.gateway = spec.gateway(doc.Object)
		doc.gateway.KeyLiterals = d.keyLiterals
	case KindModel:
		doc.model = spec.model(doc.Object)
		doc.model.KeyLiterals = d.keyLiterals
	case KindSettings:
		d.subject = "a Settings document"
		doc.layer = spec.settingsLayer(doc.Key)
	}
	if doc.Name == "" || doc.Atespace == "" {
		return nil
	}
	doc.broken, doc.sensitive = d.faults > faults, d.sensitive
	return doc
}

func versionOf(kind Kind) string {
	if kind == KindSettings {
		return settingsVersion
	}
	return apiVersion
}

// checkVersion lets AX's kinds go without one, as AX does.
func (v value) checkVersion(kind Kind) {
	isKnown := slices.Contains(documentKinds, string(kind))
	switch want := versionOf(kind); {
	case !v.isSet() && kind == KindSettings:
		v.fail("is required", "write "+want)
	case v.isSet() && v.literal() != want && (isKnown || v.literal() != settingsVersion):
		v.fail(quote(v.node.Value)+" is not known", fmt.Sprintf("did you mean %q?", want))
	}
}

// metadata fills in the object's identity, and returns the uid of an exported manifest.
func (v value) metadata(object *Object) (uid string) {
	f := v.fields("name", "atespace", "labels", "uid", "owner", "creationTimestamp", "createTime", "updateTime", "deleteTime")
	if object.Kind == KindSettings && !f.get("name").isSet() {
		object.Name = defaultSettingsName
	} else {
		object.Name = f.get("name").required().label()
	}
	object.Atespace = cmp.Or(v.d.atespace, defaultAtespace)
	if atespace := f.get("atespace"); atespace.literal() != "" {
		object.Atespace = atespace.label()
		if demanded := v.d.atespace; object.Atespace != demanded && egress.IsLabel(demanded) {
			atespace.fail(fmt.Sprintf("is %q, but the command line asks for %q", object.Atespace, demanded), "drop one of the two")
		}
	}
	object.Labels = f.get("labels").labels()
	return f.get("uid").literal()
}

func (v value) labels() map[string]string {
	if !v.isSet() {
		return nil
	}
	labels := map[string]string{}
	v.each(func(key, item value) { labels[key.node.Value] = item.asTyped().word() })
	return labels
}
