// Package aximport turns the Redis of AX v0.3 into a fleet directory.
package aximport

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
)

// Stored is an object as AX keeps it.
type Stored struct {
	manifest.Key
	JSON json.RawMessage
}

var collections = []struct {
	kind          manifest.Kind
	index, prefix string
}{
	{manifest.KindTask, "ax:tasks:index", "ax:task:"},
	{manifest.KindWorkspace, "ax:workspaces:index", "ax:workspace:"},
	{manifest.KindGateway, "ax:gateways:index", "ax:gw:"},
	{manifest.KindModel, "ax:models:index", "ax:model:"},
}

// Read returns the objects of an atespace, or of all for "", sorted.
func Read(ctx context.Context, redis state.RedisReader, atespace string) ([]Stored, error) {
	var objects []Stored
	for _, collection := range collections {
		members, err := redis.Members(ctx, collection.index, cmp.Or(atespace, "*")+":*")
		if err != nil {
			return nil, err
		}
		keys := make([]string, len(members))
		for i, member := range members {
			keys[i] = collection.prefix + member
		}
		values, err := redis.Values(ctx, keys)
		if err != nil {
			return nil, err
		}
		for i, data := range values {
			if data == nil {
				continue // It was deleted after the index was read.
			}
			atespace, name, _ := strings.Cut(members[i], ":")
			objects = append(objects, Stored{manifest.Key{Kind: collection.kind, Atespace: cmp.Or(atespace, "default"), Name: name}, data})
		}
	}
	slices.SortFunc(objects, func(a, b Stored) int { return a.Compare(b.Key) })
	return objects, nil
}
