package secrets

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/axsync/axsync/internal/testbed"
)

func TestTheCacheFollowsARotationAndADeletion(t *testing.T) {
	cache, ref := &Cache{Store: Store(t.TempDir())}, Ref{"team", "model", "key"}
	for i, value := range []string{"first", "other"} {
		testbed.Check(t, cache.Store.Set(ref, value))
		testbed.Check(t, os.Chtimes(cache.Store.path(ref), time.Time{}, time.Unix(int64(i+1), 0)))
		for range 2 {
			if got, err := cache.Get(ref); got != value {
				t.Fatalf("got %q, %v, want %q", got, err, value)
			}
		}
		if _, isKept := cache.values.Load(ref); !isKept {
			t.Error("a settled file is read each time")
		}
	}
	testbed.Check(t, cache.Store.Delete(ref))
	if got, err := cache.Get(ref); !errors.Is(err, ErrMissing) {
		t.Errorf("after its deletion: %q, %v", got, err)
	}
}
