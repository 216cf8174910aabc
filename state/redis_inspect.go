package state

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"
)

// RedisMaster is how one master keeps its data.
type RedisMaster struct {
	Address                  string
	AppendOnly, AppendFailed bool
	// EvictionPolicy takes effect only when HasMemoryLimit.
	EvictionPolicy string
	HasMemoryLimit bool
}

// Masters asks with INFO, since hosted servers forbid CONFIG.
func (r Redis) Masters(ctx context.Context) ([]RedisMaster, error) {
	client, address, err := newRedisClient(r)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	var mutex sync.Mutex
	var masters []RedisMaster
	inspect := func(ctx context.Context, node *redis.Client, address string) error {
		info := node.InfoMap(ctx)
		mutex.Lock()
		defer mutex.Unlock()
		masters = append(masters, RedisMaster{
			Address:        address,
			AppendOnly:     info.Item("Persistence", "aof_enabled") == "1",
			AppendFailed:   info.Item("Persistence", "aof_last_write_status") == "err",
			EvictionPolicy: info.Item("Memory", "maxmemory_policy"),
			HasMemoryLimit: info.Item("Memory", "maxmemory") != "0",
		})
		return info.Err()
	}
	switch client := client.(type) {
	case *redis.ClusterClient:
		err = client.ForEachMaster(ctx, func(ctx context.Context, node *redis.Client) error { return inspect(ctx, node, node.Options().Addr) })
	case *redis.Client:
		err = inspect(ctx, client, address)
	}
	if err != nil {
		return nil, err
	}
	slices.SortFunc(masters, func(a, b RedisMaster) int { return cmp.Compare(a.Address, b.Address) })
	return masters, nil
}
