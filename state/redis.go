package state

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/axsync/axsync/manifest"
)

const (
	formatKey = "axsync:format"
	// ownersKey is a set. It is written before an owner's head, so it may name one that has none.
	ownersKey = "axsync:owners"

	redisOpenTimeout = 5 * time.Second
)

// ownerKeys share a hash tag, so that one script may use them all in a Cluster.
type ownerKeys struct {
	lease, records, head, history, follower string
	// epoch is set by the first write to an empty store and then never changes.
	epoch string
}

func keysOf(owner Owner) ownerKeys {
	prefix := "axsync:{" + string(owner) + "}:"
	return ownerKeys{
		lease: prefix + "lease", records: prefix + "records", head: prefix + "head",
		history: prefix + "history", follower: prefix + "follower", epoch: prefix + "epoch",
	}
}

type redisStore struct {
	client   redis.UniversalClient
	address  string
	leaseTTL time.Duration
}

// Connect returns a store that connects at its first use, for what must go on while Redis is away.
// It is not inlined for the reason that RedisReader gives.
//
//go:noinline
func (r Redis) Connect() (Store, error) {
	store, err := newRedisStore(r)
	if err != nil {
		return nil, err
	}
	return store, nil
}

func newRedisStore(r Redis) (*redisStore, error) {
	client, address, err := newRedisClient(r)
	if err != nil {
		return nil, err
	}
	return &redisStore{client: client, address: address, leaseTTL: leaseTTL}, nil
}

// Open connects and checks the stored format. It writes nothing.
func (r Redis) Open(ctx context.Context) (Store, error) {
	store, err := newRedisStore(r)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, redisOpenTimeout)
	defer cancel()
	if err := checkRedisFormat(store.client.Get(ctx, formatKey)); err != nil {
		_ = store.Close()
		return nil, store.failure(err)
	}
	return store, nil
}

func checkRedisFormat(reply *redis.StringCmd) error {
	text, err := optional(reply)
	if err != nil || text == "" {
		return err
	}
	version, err := strconv.Atoi(text)
	if err != nil {
		return fmt.Errorf("the key %s does not hold a format version", formatKey)
	}
	return checkFormat(version)
}

// optional reads a missing key as "".
func optional(reply *redis.StringCmd) (string, error) {
	if errors.Is(reply.Err(), redis.Nil) {
		return "", nil
	}
	return reply.Result()
}

// failure names the server in an error, and passes nil through.
func (s *redisStore) failure(err error) error {
	switch {
	case err == nil:
		return nil
	case redis.HasErrorPrefix(err, "MOVED"):
		return fmt.Errorf("state in Redis at %s: it is a Cluster, so start its URL with redis+cluster:// (%w)", s.address, err)
	case redis.HasErrorPrefix(err, "NOAUTH"), redis.HasErrorPrefix(err, "WRONGPASS"):
		return fmt.Errorf("state in Redis at %s: give its password in AXSYNC_REDIS_PASSWORD or --redis-password-file (%w)", s.address, err)
	default:
		return fmt.Errorf("state in Redis at %s: %w", s.address, err)
	}
}

func (s *redisStore) Owners(ctx context.Context) ([]Owner, error) {
	names, err := s.client.SMembers(ctx, ownersKey).Result()
	if err != nil {
		return nil, s.failure(err)
	}
	slices.Sort(names)
	pipeline := s.client.Pipeline()
	heads := make([]*redis.IntCmd, len(names))
	for i, name := range names {
		heads[i] = pipeline.Exists(ctx, keysOf(Owner(name)).head)
	}
	if _, err := pipeline.Exec(ctx); err != nil {
		return nil, s.failure(err)
	}
	var owners []Owner
	for i, name := range names {
		if heads[i].Val() > 0 {
			owners = append(owners, Owner(name))
		}
	}
	return owners, nil
}

func (s *redisStore) Head(ctx context.Context, owner Owner) (Head, error) {
	data, err := optional(s.client.Get(ctx, keysOf(owner).head))
	if err != nil || data == "" {
		return Head{}, s.failure(err)
	}
	return decodeHead(owner, data)
}

func (s *redisStore) Records(ctx context.Context, owner Owner) (map[manifest.Key]*Record, error) {
	return s.readPages(ctx, owner, func(emit func([]row)) error {
		for cursor := uint64(0); ; {
			pairs, next, err := s.client.HScan(ctx, keysOf(owner).records, cursor, "", pageSize).Result()
			if err != nil {
				return err
			}
			rows := make([]row, len(pairs)/2)
			for i := range rows {
				rows[i] = row{pairs[2*i], []byte(pairs[2*i+1])}
			}
			emit(rows)
			if cursor = next; cursor == 0 {
				return nil
			}
		}
	})
}

func (s *redisStore) Lookup(ctx context.Context, owner Owner, keys []manifest.Key) (map[manifest.Key]*Record, error) {
	return s.readPages(ctx, owner, func(emit func([]row)) error {
		for page := range slices.Chunk(storedKeys(keys), pageSize) {
			values, err := s.client.HMGet(ctx, keysOf(owner).records, page...).Result()
			if err != nil {
				return err
			}
			var rows []row
			for i, value := range values {
				if data, found := value.(string); found {
					rows = append(rows, row{page[i], []byte(data)})
				}
			}
			emit(rows)
		}
		return nil
	})
}

// readPages reads again if the store was emptied between two pages, which would leave a part
// of the records looking like all of them.
func (s *redisStore) readPages(ctx context.Context, owner Owner, fetch func(emit func([]row)) error) (map[manifest.Key]*Record, error) {
	epoch := func() (string, error) { return optional(s.client.Get(ctx, keysOf(owner).epoch)) }
	for {
		before, err := epoch()
		if err != nil {
			return nil, s.failure(err)
		}
		records, err := decodeRecords(owner, fetch)
		if err != nil {
			return nil, s.failure(err)
		}
		after, err := epoch()
		if err != nil {
			return nil, s.failure(err)
		}
		if before == after {
			return records, nil
		}
	}
}

func (s *redisStore) History(ctx context.Context, owner Owner, limit int) ([]Apply, error) {
	if limit <= 0 {
		return nil, nil
	}
	entries, err := s.client.LRange(ctx, keysOf(owner).history, 0, int64(limit-1)).Result()
	if err != nil {
		return nil, s.failure(err)
	}
	return decodeHistory(owner, entries)
}

func (s *redisStore) Announce(ctx context.Context, owner Owner, follower string, ttl time.Duration) error {
	key := keysOf(owner).follower
	if follower == "" || ttl <= 0 {
		return s.failure(s.client.Del(ctx, key).Err())
	}
	return s.failure(s.client.Set(ctx, key, follower, ttl).Err())
}

func (s *redisStore) Follower(ctx context.Context, owner Owner) (string, error) {
	follower, err := optional(s.client.Get(ctx, keysOf(owner).follower))
	return follower, s.failure(err)
}

func (s *redisStore) Close() error { return s.client.Close() }
