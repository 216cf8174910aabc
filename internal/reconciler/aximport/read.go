// Package aximport turns the Redis of AX v0.3 into a fleet directory.
package aximport

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/axsync/axsync/manifest"
)

const pageSize = 500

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

// Read returns the objects of an atespace, or of all for "", sorted. It sends only ZSCAN and GET.
func Read(ctx context.Context, client redis.UniversalClient, atespace string) ([]Stored, error) {
	var objects []Stored
	for _, collection := range collections {
		members, err := readIndex(ctx, client, collection.index, atespace)
		if err != nil {
			return nil, err
		}
		for page := range slices.Chunk(members, pageSize) {
			replies, _ := client.Pipelined(ctx, func(pipeline redis.Pipeliner) error {
				for _, member := range page {
					pipeline.Get(ctx, collection.prefix+member)
				}
				return nil
			})
			for i, reply := range replies {
				data, err := reply.(*redis.StringCmd).Bytes()
				if errors.Is(err, redis.Nil) {
					continue // It was deleted after the index was read.
				}
				if err != nil {
					return nil, fmt.Errorf("reading %s: %w", collection.prefix+page[i], err)
				}
				atespace, name, _ := strings.Cut(page[i], ":")
				objects = append(objects, Stored{manifest.Key{Kind: collection.kind, Atespace: cmp.Or(atespace, "default"), Name: name}, data})
			}
		}
	}
	slices.SortFunc(objects, func(a, b Stored) int { return a.Compare(b.Key) })
	return objects, nil
}

// readIndex scans, because each save moves its member and would make pages by rank skip one.
func readIndex(ctx context.Context, client redis.UniversalClient, index, atespace string) ([]string, error) {
	var members []string
	for cursor := uint64(0); ; {
		pairs, next, err := client.ZScan(ctx, index, cursor, cmp.Or(atespace, "*")+":*", pageSize).Result()
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", index, err)
		}
		for pair := range slices.Chunk(pairs, 2) {
			members = append(members, pair[0])
		}
		if cursor = next; cursor == 0 {
			slices.Sort(members)
			return slices.Compact(members), nil
		}
	}
}
