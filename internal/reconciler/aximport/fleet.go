package aximport

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"testing/fstest"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/manifest"
)

const (
	// AsideDir holds, excluded, the objects that axsync refuses as they are.
	AsideDir = "_needs-work"
	// axDefaultImage is what AX ran for a task with no image.
	axDefaultImage = "gcr.io/ax-substrate/ate-images/ax-task-runner"
)

// Note is a way in which an object will behave differently.
type Note struct {
	Kind     manifest.Kind `json:"kind"`
	Atespace string        `json:"atespace"`
	Name     string        `json:"name"`
	Topic    string        `json:"topic"`
	Message  string        `json:"message"`
}

// Fleet is a valid fleet directory that is not yet written.
type Fleet struct {
	Imported int `json:"imported"`
	// Variables stand for the secrets, which are in no file.
	Variables []string `json:"variables"`
	Notes     []Note   `json:"notes"`

	files             fstest.MapFS
	keys              map[string]manifest.Key
	stored            map[manifest.Key]bool
	needsDefaultImage bool
	variables         map[string]string
	uses              map[string]int
}

// Convert makes the fleet with a name from AX's objects. It never widens what a task may reach.
func Convert(name string, objects []Stored) (*Fleet, error) {
	f := &Fleet{
		Variables: []string{}, Notes: []Note{}, files: fstest.MapFS{}, keys: map[string]manifest.Key{}, stored: map[manifest.Key]bool{},
		variables: map[string]string{}, uses: map[string]int{},
	}
	for _, object := range objects {
		f.stored[object.Key] = true
	}
	for _, object := range objects {
		if err := f.add(object); err != nil {
			f.note(object.Key, "skipped", "it is not imported: %v", err)
		}
	}
	if err := f.addConfig(name); err != nil {
		return nil, err
	}
	return f, f.setAsideInvalid()
}

func (f *Fleet) note(key manifest.Key, topic, format string, values ...any) {
	f.Notes = append(f.Notes, Note{key.Kind, key.Atespace, key.Name, topic, fmt.Sprintf(format, values...)})
}

func (f *Fleet) add(object Stored) error {
	if !egress.IsLabel(object.Atespace) || !egress.IsLabel(object.Name) {
		return errors.New("its name and atespace must be DNS labels")
	}
	spec, err := f.adapt(object)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(fmt.Appendf(nil, `{"apiVersion": "ax.io/v1alpha1", "kind": %q, "metadata": {"name": %q, "atespace": %q}, "spec": %s}`,
		object.Kind, object.Name, object.Atespace, spec)))
	decoder.UseNumber()
	document, err := nodeOf(decoder)
	if err != nil {
		return err
	}
	f.scrub(object.Key, "spec", document.Content[len(document.Content)-1])
	text, err := toYAML(document)
	if err != nil {
		return err
	}
	file := path.Join(object.Atespace, strings.ToLower(string(object.Kind))+"s", object.Name+".yaml")
	f.files[file], f.keys[file] = &fstest.MapFile{Data: text}, object.Key
	return nil
}

func (f *Fleet) adapt(object Stored) (json.RawMessage, error) {
	stored := struct {
		Spec   json.RawMessage
		Status struct{ Phase string }
	}{Spec: json.RawMessage("{}")}
	if err := json.Unmarshal(object.JSON, &stored); err != nil {
		return nil, err
	}
	switch {
	case stored.Status.Phase == "Terminating":
		return nil, errors.New("AX was deleting it")
	case object.Kind == manifest.KindTask:
		return edit(stored.Spec, func(spec *taskSpec) { f.adaptTask(object.Key, spec) })
	case object.Kind == manifest.KindGateway:
		return edit(stored.Spec, func(spec *gatewaySpec) { f.adaptGateway(object.Key, spec) })
	case object.Kind == manifest.KindModel:
		f.note(object.Key, "model", "AX never read it; now its key goes to its provider with the requests of the tasks that use it")
	}
	return stored.Spec, nil
}

func (f *Fleet) addConfig(name string) error {
	type variable struct {
		Required bool `yaml:"required"`
	}
	var config struct {
		Fleet    string              `yaml:"fleet"`
		Exclude  []string            `yaml:"exclude,flow"`
		Vars     map[string]variable `yaml:"vars,omitempty"`
		Defaults struct {
			Image string `yaml:"image"`
		} `yaml:"defaults,omitempty"`
	}
	config.Fleet, config.Exclude, config.Vars = name, []string{AsideDir}, map[string]variable{}
	for _, secret := range f.Variables {
		config.Vars[secret] = variable{Required: true}
	}
	if f.needsDefaultImage {
		config.Defaults.Image = axDefaultImage
	}
	text, err := toYAML(config)
	f.files[manifest.ConfigFile] = &fstest.MapFile{Data: text}
	return err
}

// setAsideInvalid repeats, since an object that goes takes those that use it along.
func (f *Fleet) setAsideInvalid() error {
	secrets := map[string]manifest.Variable{}
	for _, name := range f.Variables {
		secrets[name] = manifest.Variable{Value: "placeholder", Secret: true}
	}
	loader := manifest.NewLoader(manifest.Options{Vars: secrets})
	for {
		problems := loader.Load(f.files).Errors
		if len(problems) == 0 {
			f.Imported = len(loader.Objects())
			return nil
		}
		for _, problem := range problems {
			key, isObject := f.keys[problem.File]
			if !isObject {
				return fmt.Errorf("the imported fleet is not valid: %s", problem)
			}
			f.note(key, "needs-work", "it is left in %s/: %s", AsideDir, problem)
			if file, isActive := f.files[problem.File]; isActive {
				f.files[path.Join(AsideDir, problem.File)] = file
				delete(f.files, problem.File)
			}
		}
	}
}

// Write writes nothing if one of its files exists.
func (f *Fleet) Write(dir string) error {
	for file := range f.files {
		if _, err := os.Lstat(path.Join(dir, file)); err == nil {
			return fmt.Errorf("%s exists, and import overwrites nothing: name a new directory", path.Join(dir, file))
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return os.CopyFS(dir, f.files)
}
