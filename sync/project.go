package sync

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
)

// maxPlaces bounds the clones of one project that a head remembers.
const maxPlaces = 16

// Project is where a fleet's files come from. It keeps two projects apart whose fleets are
// both named after a directory. The zero Project is for a target that has no such names.
type Project struct {
	// Places are the fleet's directory, and its path in the repository that this was cloned from.
	// Two projects that have one in common are the same.
	Places []string
	// IsNamed says that the command line names the fleet.
	IsNamed bool
}

func placesOf(head state.Head) []string {
	return strings.FieldsFunc(head.Places, func(char rune) bool { return char == '\n' })
}

func (p Project) isAmong(places []string) bool {
	return slices.ContainsFunc(p.Places, func(place string) bool { return slices.Contains(places, place) })
}

// other returns where the fleet was applied from, if that is another project. A head with no places is anyone's.
func (p Project) other(head state.Head) string {
	recorded := placesOf(head)
	if len(p.Places) == 0 || len(recorded) == 0 || p.isAmong(recorded) {
		return ""
	}
	return recorded[0]
}

// check refuses a default name that another project has used.
func (p Project) check(owner state.Owner, head state.Head, settings manifest.Settings) error {
	other := p.other(head)
	if other == "" || p.IsNamed || settings.Name != "" {
		return nil
	}
	fleet, _, _ := strings.Cut(string(owner), "/")
	return fmt.Errorf("this fleet is named %s after its directory, and so is the one in %s; put `fleet: NAME` with another name in %s, "+
		"or, if it is the same fleet and has moved, apply once with --fleet %s", fleet, other, manifest.ConfigFile, fleet)
}

// claim records the project. Clones of it that were recorded before stay so.
func (p Project) claim(ctx context.Context, writer *apply.Applier) error {
	recorded := placesOf(writer.Head())
	added := slices.DeleteFunc(slices.Clone(p.Places), func(place string) bool { return slices.Contains(recorded, place) })
	if len(added) == 0 {
		return nil
	}
	places := p.Places
	if p.isAmong(recorded) {
		places = slices.Concat(added, recorded)
	}
	return writer.Edit(ctx, func(head *state.Head) { head.Places = strings.Join(places[:min(len(places), maxPlaces)], "\n") })
}
