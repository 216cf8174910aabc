package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
)

// recorded is an object that some fleet has applied.
type recorded struct {
	owner state.Owner
	*state.Record
}

func parseKind(word string) (manifest.Kind, error) {
	singular := strings.TrimSuffix(strings.ToLower(word), "s")
	singular = cmp.Or(map[string]string{"w": "workspace", "gw": "gateway"}[singular], singular)
	for _, kind := range manifest.Kinds {
		if singular == strings.ToLower(string(kind)) {
			return kind, nil
		}
	}
	return "", fmt.Errorf("%q is no kind; use tasks, workspaces, gateways or models", word)
}

// owners lists the fleets that a reading command means: the one that --fleet or the
// nearest axsync.yaml names, else all.
func (a *app) owners(ctx context.Context, store state.Store) ([]state.Owner, error) {
	if a.fleet.name == "" {
		a.fleet.name = fleetNamedHere()
	}
	owners, err := store.Owners(ctx)
	return slices.DeleteFunc(owners, func(owner state.Owner) bool { return !a.means(owner) }), err
}

func (a *app) means(owner state.Owner) bool {
	identity := plan.IdentityOf(owner)
	return (a.fleet.name == "" || identity.Fleet == a.fleet.name) && (a.fleet.env == "" || identity.Env == a.fleet.env)
}

// keyOf reads NAME or ATESPACE/NAME.
func (a *app) keyOf(kind manifest.Kind, name string) manifest.Key {
	if atespace, short, hasAtespace := strings.Cut(name, "/"); hasAtespace {
		return manifest.Key{Kind: kind, Atespace: atespace, Name: short}
	}
	return manifest.Key{Kind: kind, Atespace: cmp.Or(a.fleet.atespace, "default"), Name: name}
}

func fleetNamedHere() string {
	root, _, err := manifest.FindRoot(".")
	if err != nil {
		return ""
	}
	revision, closer, err := source.OpenDir(root)
	if err != nil {
		return ""
	}
	defer closer.Close()
	settings, _ := manifest.ReadSettings(revision.FS)
	return settings.Name
}

// findAll lists the recorded objects of a kind, in the order of their keys.
func (a *app) findAll(ctx context.Context, store state.Store, kind manifest.Kind) ([]recorded, error) {
	if len(a.labels) > 0 && kind != manifest.KindTask {
		return nil, errors.New("-l chooses among tasks only")
	}
	owners, err := a.owners(ctx, store)
	if err != nil {
		return nil, err
	}
	var found []recorded
	for _, owner := range owners {
		records, err := store.Records(ctx, owner)
		if err != nil {
			return nil, err
		}
		for key, record := range records {
			if key.Kind == kind && (a.fleet.atespace == "" || key.Atespace == a.fleet.atespace) && a.labels.match(record.Labels) {
				found = append(found, recorded{owner, record})
			}
		}
	}
	slices.SortStableFunc(found, func(a, b recorded) int { return a.Compare(b.Key) })
	return found, nil
}

// find looks up NAME or ATESPACE/NAME. With no atespace given it tries "default", then all.
// With -l, the name is empty.
func (a *app) find(ctx context.Context, store state.Store, kind manifest.Kind, name string) (recorded, error) {
	if len(a.labels) > 0 {
		return a.findOneLabelled(ctx, store, kind, name)
	}
	if name == "" {
		return recorded{}, errEmptyName
	}
	key := a.keyOf(kind, name)
	owners, err := a.owners(ctx, store)
	if err != nil {
		return recorded{}, err
	}
	var found []recorded
	for _, owner := range owners {
		records, err := store.Lookup(ctx, owner, []manifest.Key{key})
		if err != nil {
			return recorded{}, err
		}
		if records[key] != nil {
			found = append(found, recorded{owner, records[key]})
		}
	}
	if len(found) == 0 && a.fleet.atespace == "" && key.Name == name {
		if found, err = a.findAll(ctx, store, kind); err != nil {
			return recorded{}, err
		}
		found = slices.DeleteFunc(found, func(object recorded) bool { return object.Name != name })
	}
	switch len(found) {
	case 0:
		if a.fleet.name != "" {
			return recorded{}, fmt.Errorf("%s %s was not found in fleet %s; choose another with --fleet", kind, name, a.fleet.name)
		}
		return recorded{}, fmt.Errorf("%s %s was not found", kind, name)
	case 1:
		return found[0], nil
	}
	return recorded{}, fmt.Errorf("%s is in %s, such as atespace %s of fleet %s and atespace %s of fleet %s; choose with -a, --fleet or --env",
		name, display.Count(len(found), "place"), found[0].Atespace, found[0].owner, found[1].Atespace, found[1].owner)
}
