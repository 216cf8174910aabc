package state

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"
)

// RedisReader reads another program's keys, and sends only ZSCAN and GET.
//
// No exported name here shows a type of the Redis library: each package that saw one would
// compile thousands of its methods again.
type RedisReader interface {
	// Members lists those of a sorted set that match a pattern, sorted by name.
	Members(ctx context.Context, key, pattern string) ([]string, error)
	// Values has nil for a key that does not exist.
	Values(ctx context.Context, keys []string) ([][]byte, error)
	Close() error
}

const readerPage = 500

type redisReader struct{ client redis.UniversalClient }

// Reader also returns the server's address, which is safe to show.
//
//go:noinline
func (r Redis) Reader() (reader RedisReader, address string, err error) {
	client, address, err := newRedisClient(r)
	if err != nil {
		return nil, "", err
	}
	return redisReader{client}, address, nil
}

func (r redisReader) Close() error { return r.client.Close() }

// Members scans, because a member that moves would make pages by rank skip one.
func (r redisReader) Members(ctx context.Context, key, pattern string) ([]string, error) {
	var members []string
	for cursor := uint64(0); ; {
		pairs, next, err := r.client.ZScan(ctx, key, cursor, pattern, readerPage).Result()
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", key, err)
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

func (r redisReader) Values(ctx context.Context, keys []string) (values [][]byte, err error) {
	for page := range slices.Chunk(keys, readerPage) {
		replies, _ := r.client.Pipelined(ctx, func(pipeline redis.Pipeliner) error {
			for _, key := range page {
				pipeline.Get(ctx, key)
			}
			return nil
		})
		for i, reply := range replies {
			value, err := reply.(*redis.StringCmd).Result()
			switch {
			case errors.Is(err, redis.Nil):
				values = append(values, nil)
			case err != nil:
				return nil, fmt.Errorf("reading %s: %w", page[i], err)
			default:
				values = append(values, []byte(value))
			}
		}
	}
	return values, nil
}
