package state

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/axsync/axsync/internal/reconciler/rotating"
	"github.com/axsync/axsync/internal/reconciler/rotating/rotatingtest"
	"github.com/axsync/axsync/internal/testbed"
)

// documentedUser is the ACL of the manual, so that the conformance tests prove it enough.
func documentedUser(t testing.TB, password string) string {
	manual := must(os.ReadFile("../docs/operations.md"))(t)
	line := regexp.MustCompile(`(?m)^user axsync on >PASSWORD .*$`).Find(manual)
	if line == nil {
		t.Fatal("the manual has no ACL")
	}
	return strings.Replace(string(line), "PASSWORD", password, 1) + "\n"
}

func redisWithACL(t testing.TB) string {
	return "redis://axsync:secret@" + tcpRedis(t, documentedUser(t, "secret")).Options().Addr + "/1"
}

func redisCluster(t testing.TB) string {
	var first *redis.Client
	var nodes []*redis.Client
	for _, slots := range [][2]int{{0, 5460}, {5461, 10922}, {10923, 16383}} {
		bus := testbed.Port(t)
		node := tcpRedis(t, documentedUser(t, "secret")+"cluster-enabled yes\ncluster-announce-ip 127.0.0.1\ncluster-port "+bus)
		testbed.Check(t, node.Do(t.Context(), "CLUSTER", "ADDSLOTSRANGE", slots[0], slots[1]).Err())
		if nodes = append(nodes, node); first == nil {
			first = node
			continue
		}
		host, port, _ := strings.Cut(node.Options().Addr, ":")
		testbed.Check(t, first.Do(t.Context(), "CLUSTER", "MEET", host, port, bus).Err())
	}
	for _, node := range nodes {
		awaitText(t, "cluster_state:ok", func() string { return node.ClusterInfo(t.Context()).Val() })
		// The client works around some refusals, which would still fill an operator's log.
		t.Cleanup(func() {
			for _, denial := range must(node.ACLLog(context.Background(), 100).Result())(t) {
				if !strings.HasPrefix(denial.Object, "client|") {
					t.Errorf("the ACL refused %s %d times", denial.Object, denial.Count)
				}
			}
		})
	}
	url := "redis+cluster://axsync:secret@" + first.Options().Addr
	same(t, len(must(Redis{URL: url}.Masters(t.Context()))(t)), len(nodes))
	return url
}

func awaitText(t testing.TB, text string, read func() string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		if got := read(); !strings.Contains(got, text) {
			return fmt.Errorf("no %q in %s", text, got)
		}
		return nil
	})
}

func fixed(text string) rotating.Value {
	return func(context.Context) ([]byte, error) { return []byte(text), nil }
}

func TestWritesGoOnAfterASentinelFailover(t *testing.T) {
	t.Parallel()
	ctx, config := t.Context(), documentedUser(t, "secret")+"repl-diskless-sync-delay 0\n"
	master := tcpRedis(t, config)
	masterAt := strings.Replace(master.Options().Addr, ":", " ", 1)
	replica := tcpRedis(t, config+"replicaof "+masterAt)
	awaitText(t, "state=online", func() string { return master.Info(ctx, "replication").Val() })
	sentinel := tcpRedis(t, "sentinel monitor main "+masterAt+" 1\nsentinel down-after-milliseconds main 1000\nsentinel failover-timeout main 2000", "--sentinel")
	awaitText(t, "master-link-status:ok", func() string { return fmt.Sprint(sentinel.Do(ctx, "SENTINEL", "REPLICAS", "main").Val()) })

	store := must(Redis{URL: "redis+sentinel://" + sentinel.Options().Addr + "?master_name=main&username=axsync", Password: fixed("secret")}.Open(ctx))(t)
	defer store.Close()
	write := func(count int) error {
		lease, err := store.Acquire(ctx, "acme", "the test")
		if err != nil {
			return err
		}
		return errors.Join(lease.Write(ctx, Batch{Put: taskRecords(count)[count-3:]}), lease.Release(ctx))
	}
	testbed.Check(t, write(3))
	// A plain SHUTDOWN waits for the replica to catch up.
	_ = master.Shutdown(ctx).Err()
	testbed.Eventually(t, func() error { return write(6) })
	same(t, len(must(store.Records(ctx, "acme"))(t)), 6)
	same(t, replica.HLen(ctx, keysOf("acme").records).Val(), 6)
}

func TestRedisCredentialsRotate(t *testing.T) {
	t.Parallel()
	ctx, dir, port := t.Context(), t.TempDir(), testbed.Port(t)
	file := func(name string) string { return filepath.Join(dir, name) }
	issue := func(password string) {
		authority := rotatingtest.NewAuthority(t)
		rotatingtest.Replace(t, file("ca"), authority.PEM)
		rotatingtest.Replace(t, file("server"), authority.Issue("127.0.0.1"))
		rotatingtest.Replace(t, file("client"), authority.Issue("axsync"))
		rotatingtest.Replace(t, file("password"), []byte(password+"\n"))
	}
	issue("first")
	admin := tcpRedis(t, documentedUser(t, "first")+
		fmt.Sprintf("tls-port %s\ntls-cert-file %q\ntls-key-file %[2]q\ntls-ca-cert-file %q", port, file("server"), file("ca")))
	server := Redis{
		URL: "rediss://axsync@127.0.0.1:" + port, Password: rotating.File("the password", file("password")),
		TLS: rotating.TLS{CA: rotating.File("the CA", file("ca")), Certificate: rotating.File("the certificate", file("client"))},
	}
	store := must(server.Open(ctx))(t)
	defer store.Close()

	issue("second")
	testbed.Check(t, admin.ConfigSet(ctx, "tls-cert-file", rotatingtest.Replace(t, file("next"), must(os.ReadFile(file("server")))(t))).Err())
	testbed.Check(t, admin.Do(ctx, "ACL", "SETUSER", "axsync", "resetpass", ">second").Err())
	same(t, admin.ClientKillByFilter(ctx, "USER", "axsync").Val() > 0, true)
	testbed.Check(t, store.Announce(ctx, "acme", "me", time.Minute))

	for want, change := range map[string]func(*Redis){
		"unknown authority":     func(r *Redis) { r.TLS.CA = fixed(string(rotatingtest.NewAuthority(t).PEM)) },
		"AXSYNC_REDIS_PASSWORD": func(r *Redis) { r.Password = fixed("first") },
		"asks for no TLS":       func(r *Redis) { r.URL = "redis://" + admin.Options().Addr },
		"always verified":       func(r *Redis) { r.URL += "?skip_verify=true" },
		"to match localhost":    func(r *Redis) { r.URL = "rediss://axsync@localhost:" + port },
	} {
		wrong := server
		change(&wrong)
		_, err := wrong.Open(ctx)
		wantError(t, err, want)
	}
}
