package secrets

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var ref = Ref{"default", "..", "API_KEY"}

func TestAValueIsPrivateUntilDeleted(t *testing.T) {
	store := Store(filepath.Join(t.TempDir(), "secrets"))
	if err := errors.Join(store.Set(ref, "old"), store.Set(ref, "new \xff")); err != nil {
		t.Fatal(err)
	}
	if value, err := store.Get(ref); value != "new \xff" {
		t.Errorf("got %q, %v", value, err)
	}
	if info, err := os.Stat(store.path(ref)); err != nil || info.Mode() != 0o600 {
		t.Errorf("got %v, %v", info, err)
	}
	if entries, err := store.List(); len(entries) != 1 || entries[0].Ref != ref {
		t.Errorf("got %v, %v", entries, err)
	}
	if first, second := store.Delete(ref), store.Delete(ref); first != nil || !errors.Is(second, ErrMissing) {
		t.Errorf("got %v, then %v", first, second)
	}
}

func TestAValueThatNoHeaderCanCarryIsRefused(t *testing.T) {
	for _, value := range []string{"", " ", "hush\nhush", strings.Repeat("hush", MaxValueBytes)} {
		if err := Store(t.TempDir()).Set(ref, value); err == nil || strings.Contains(err.Error(), "hush") {
			t.Errorf("%.20q gave %v", value, err)
		}
	}
}

func TestOnlyAKnownFormatOpens(t *testing.T) {
	store := Store(t.TempDir())
	path := filepath.Join(string(store), "36c0f758f504b1041023d0fe5a43241f05a394aebab26506bdfb7afd5ed464f6.json")
	for content, want := range map[string]string{`{"version":1,"value":"aHVzaA=="}`: "hush", `{"version":2,"value":"aHVzaA=="}`: ""} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if value, err := store.Get(ref); value != want || (err == nil) != (want != "") {
			t.Errorf("%s gave %q, %v", content, value, err)
		}
	}
}
