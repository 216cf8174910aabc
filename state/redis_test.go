package state

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/axsync/axsync/internal/testbed"
)

// tcpRedis starts a server with the given configuration, and returns a client of it.
func tcpRedis(t testing.TB, config string, args ...string) *redis.Client {
	program, err := exec.LookPath("redis-server")
	if err != nil {
		testbed.Skip(t, "redis-server is not installed")
	}
	silenceRedis()
	dir, port := t.TempDir(), testbed.Port(t)
	file := filepath.Join(dir, "redis.conf")
	testbed.Check(t, os.WriteFile(file, fmt.Appendf(nil, "bind 127.0.0.1\nport %s\ndir %q\n%s\n", port, dir, config), 0o600))
	server := exec.Command(program, append([]string{file}, args...)...)
	testbed.Check(t, server.Start())
	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:" + port})
	t.Cleanup(func() {
		_ = client.Close()
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	testbed.Eventually(t, func() error { return client.Ping(t.Context()).Err() })
	return client
}

func openRedis(t *testing.T) *redisStore { return open(t, testbed.Redis(t)).(*redisStore) }

// flushBefore empties the server just before the nth command or pipeline after it is armed.
type flushBefore struct {
	admin     redis.UniversalClient
	remaining int
}

func (f *flushBefore) count(ctx context.Context) {
	if f.remaining--; f.remaining == 0 {
		f.admin.FlushAll(ctx)
	}
}

func (f *flushBefore) DialHook(next redis.DialHook) redis.DialHook { return next }

func (f *flushBefore) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error { f.count(ctx); return next(ctx, cmd) }
}

func (f *flushBefore) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error { f.count(ctx); return next(ctx, cmds) }
}

func TestFlushLeavesAnEmptyStore(t *testing.T) {
	url := testbed.Redis(t)
	store := open(t, url).(*redisStore)
	store.leaseTTL = time.Hour
	flush := &flushBefore{admin: open(t, url).(*redisStore).client}
	store.client.AddHook(flush)
	batch := Batch{Put: taskRecords(3 * pageSize), Head: &Head{Stamp: "a"}, Apply: &Apply{}}
	for step := 1; step <= 3; step++ {
		t.Run(fmt.Sprintf("before round trip %d of a write", step), func(t *testing.T) {
			lease := acquire(t, store, "acme")
			flush.remaining = step
			wantLost(t, lease.Write(t.Context(), batch))
			wantLost(t, lease.Check())
			same(t, must(store.Owners(t.Context()))(t), nil)
			same(t, must(store.client.Keys(t.Context(), "axsync:{*").Result())(t), nil)
		})
		t.Run(fmt.Sprintf("before page %d of a read", step), func(t *testing.T) {
			testbed.Check(t, acquire(t, store, "acme").Write(t.Context(), batch))
			same(t, must(store.Owners(t.Context()))(t), []Owner{"acme"})
			same(t, store.client.Get(t.Context(), formatKey).Val(), strconv.Itoa(FormatVersion))
			flush.remaining = step + 1
			same(t, len(must(store.Records(t.Context(), "acme"))(t)), 0)
		})
	}
}

func TestRedisLease(t *testing.T) {
	t.Parallel()
	lost := func(lease Lease) func() error {
		return func() error {
			if lease.Check() == nil {
				return errors.New("the lease is still trusted")
			}
			return nil
		}
	}
	t.Run("renews itself, and notices that it is gone", func(t *testing.T) {
		t.Parallel()
		store := openRedis(t)
		lease := acquire(t, store, "acme")
		expiry := func() time.Duration {
			return must(store.client.PExpireTime(t.Context(), keysOf("acme").lease).Result())(t)
		}
		first := expiry()
		testbed.Eventually(t, func() error {
			if expiry() <= first {
				return errors.New("not renewed")
			}
			return nil
		})
		testbed.Check(t, lease.Check())
		testbed.Check(t, store.client.FlushAll(t.Context()).Err())
		testbed.Eventually(t, lost(lease))
	})
	t.Run("ends on both sides when it cannot be renewed", func(t *testing.T) {
		t.Parallel()
		url := testbed.Redis(t)
		cutOff, other := open(t, url).(*redisStore), open(t, url)
		cutOff.leaseTTL = 300 * time.Millisecond
		lease := acquire(t, cutOff, "acme")
		testbed.Check(t, cutOff.Close())
		testbed.Eventually(t, func() error {
			next, err := other.Acquire(t.Context(), "acme", "next")
			if err != nil {
				return err
			}
			return next.Release(t.Context())
		})
		wantLost(t, lease.Check())
	})
	t.Run("is fenced by the server once another has it", func(t *testing.T) {
		store := openRedis(t)
		old := acquire(t, store, "acme")
		testbed.Check(t, store.client.FlushAll(t.Context()).Err())
		acquire(t, store, "acme")
		wantLost(t, old.Write(t.Context(), Batch{Put: taskRecords(1)}))
		testbed.Check(t, old.Release(t.Context()))
		same(t, must(store.Records(t.Context(), "acme"))(t), nil)
		wantHeld(t, store, "acme", "the test")
	})
}

func TestRedisErrorsHideThePassword(t *testing.T) {
	t.Parallel()
	server := tcpRedis(t, "")
	address, absent := server.Options().Addr, filepath.Join(testbed.ShortDir(t), "absent.sock")
	testbed.Check(t, server.ConfigSet(t.Context(), "requirepass", "right/one").Err())
	open(t, "redis://:right%2Fone@"+address)
	for url, want := range map[string]string{
		"redis://:hunter2@" + address:                          "WRONGPASS",
		"redis+cluster://:hunter2@" + address:                  "WRONGPASS",
		"unix://:hunter2@" + absent:                            absent,
		"redis://:hunter2%zz@" + address:                       "percent-encode",
		"redis://:a/hunter2@" + address:                        "percent-encode",
		"redis://" + address + "/hunter2@" + address:           "percent-encode",
		"redis://" + address + "?hunter2@" + address:           "percent-encode",
		"redis://" + address + "#hunter2@" + address:           "percent-encode",
		"hunter2@" + address:                                   "not valid",
		"redis://:hunter2@" + address + "?pool=3":              "unexpected option: pool",
		"redis+sentinel://:hunter2@" + address:                 "master_name",
		"redis+sentinel://" + address + "?password=a&hunter2=": "not valid",
	} {
		_, err := Redis{URL: url}.Open(t.Context())
		wantError(t, err, want)
		if strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: the error shows the password: %v", url, err)
		}
	}
}

// sendTwice repeats each pipeline, as the client does when a reply is lost.
type sendTwice struct{ *flushBefore }

func (sendTwice) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if err := next(ctx, cmds); err != nil {
			return err
		}
		return next(ctx, cmds)
	}
}

func TestARepeatedWriteAddsOneHistoryEntry(t *testing.T) {
	store := openRedis(t)
	store.leaseTTL = time.Hour
	store.client.AddHook(sendTwice{new(flushBefore)})
	testbed.Check(t, acquire(t, store, "acme").Write(t.Context(), Batch{Apply: &Apply{By: "me"}}))
	same(t, must(store.History(t.Context(), "acme", 9))(t), []Apply{{By: "me"}})
}
