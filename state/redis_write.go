package state

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"
)

// partsPerPipeline keeps one round trip to a few megabytes, well within the client's timeouts.
const partsPerPipeline = 10

// writeScript stores one part. ARGV[6] counts the arguments of HSET, which follow it; the
// rest are fields to delete. The part's id keeps a repeat from doubling its history entry.
const writeScript = fence + `
local lease, records, head, history, epoch = unpack(KEYS)
local id, newHead, apply, kept = unpack(ARGV, 2, 5)
local lastPut = 6 + ARGV[6]
redis.call('SETNX', epoch, id)
if lastPut > 6 then redis.call('HSET', records, unpack(ARGV, 7, lastPut)) end
if #ARGV > lastPut then redis.call('HDEL', records, unpack(ARGV, lastPut + 1)) end
if apply ~= '' and redis.call('HGET', lease, 'lastApply') ~= id then
  redis.call('HSET', lease, 'lastApply', id)
  redis.call('LPUSH', history, apply)
  redis.call('LTRIM', history, 0, kept - 1)
end
if newHead ~= '' then redis.call('SET', head, newHead) end
return 1`

const raiseFormatScript = `
local format = tonumber(redis.call('GET', KEYS[1]) or '0')
if format and format < tonumber(ARGV[1]) then redis.call('SET', KEYS[1], ARGV[1]) end
return 1`

func (l *redisLease) Write(ctx context.Context, batch Batch) error {
	if err := l.Check(); err != nil {
		return err
	}
	encoded, err := encodeBatch(batch)
	if err != nil {
		return err
	}
	if err := l.register(ctx); err != nil {
		return l.store.failure(err)
	}
	leading, last := splitBatch(encoded)
	for parts := range slices.Chunk(leading, partsPerPipeline) {
		if err := l.send(ctx, parts...); err != nil {
			return err
		}
	}
	// A pipeline goes on after a failed command, so the head waits until the rest is stored.
	return l.send(ctx, last)
}

// register writes the keys that lie outside the owner's slot. It comes before the fenced
// write: a flush after it takes the lease too, so no data is ever stored without them.
func (l *redisLease) register(ctx context.Context) error {
	pipeline := l.store.client.Pipeline()
	pipeline.Eval(ctx, raiseFormatScript, []string{formatKey}, FormatVersion)
	pipeline.SAdd(ctx, ownersKey, string(l.owner))
	format := pipeline.Get(ctx, formatKey)
	if _, err := pipeline.Exec(ctx); err != nil && !errors.Is(err, redis.Nil) {
		return err
	}
	return checkRedisFormat(format)
}

// splitBatch cuts a batch into parts that each block the server only briefly.
func splitBatch(batch encodedBatch) (leading []encodedBatch, last encodedBatch) {
	for len(batch.put)+len(batch.remove) > pageSize {
		puts := min(len(batch.put), pageSize)
		removals := pageSize - puts
		leading = append(leading, encodedBatch{put: batch.put[:puts], remove: batch.remove[:removals]})
		batch.put, batch.remove = batch.put[puts:], batch.remove[removals:]
	}
	return leading, batch
}

func (l *redisLease) send(ctx context.Context, parts ...encodedBatch) error {
	keys := []string{l.keys.lease, l.keys.records, l.keys.head, l.keys.history, l.keys.epoch}
	pipeline := l.store.client.Pipeline()
	replies := make([]*redis.Cmd, len(parts))
	for i, part := range parts {
		args := []any{l.token, rand.Text(), part.head, part.apply, keptHistory, 2 * len(part.put)}
		for _, row := range part.put {
			args = append(args, row.key, row.data)
		}
		for _, key := range part.remove {
			args = append(args, key)
		}
		replies[i] = pipeline.Eval(ctx, writeScript, keys, args...)
	}
	if _, err := pipeline.Exec(ctx); err != nil {
		return l.store.failure(err)
	}
	for _, reply := range replies {
		if reply.Val() != int64(1) {
			l.lose()
			return ErrLeaseLost
		}
	}
	return nil
}

const eraseScript = fence + `redis.call('DEL', unpack(KEYS, 2)) return 1`

func (l *redisLease) Erase(ctx context.Context) error {
	if err := l.Check(); err != nil {
		return err
	}
	keys := []string{l.keys.lease, l.keys.records, l.keys.head, l.keys.history, l.keys.epoch, l.keys.follower, notesKey(l.owner)}
	held, err := l.store.client.Eval(ctx, eraseScript, keys, l.token).Bool()
	if err != nil {
		return l.store.failure(err)
	}
	if !held {
		l.lose()
		return ErrLeaseLost
	}
	// An owner with no head is not listed, so an ACL without SREM does no harm.
	if err := l.store.client.SRem(ctx, ownersKey, string(l.owner)).Err(); !redis.HasErrorPrefix(err, "NOPERM") {
		return l.store.failure(err)
	}
	return nil
}
