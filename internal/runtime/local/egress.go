package local

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"sync"

	"github.com/charmbracelet/log"

	"github.com/axsync/axsync/internal/runtime/gateway"
	"github.com/axsync/axsync/internal/runtime/ledger"
	"github.com/axsync/axsync/internal/runtime/store"
)

const gatewaySetting = "gateway"

// keptGateway remembers its settings. Any command may start the runtime and bring its tasks
// back, and a forgotten --resolve would then send their keys to whoever has the real name.
type keptGateway struct {
	*gateway.Gateway
	db *store.Store

	mu       sync.Mutex
	settings gateway.Settings
}

func (h Home) openGateway(db *store.Store, book *ledger.Ledger, given gateway.Settings, logger *log.Logger) (*keptGateway, error) {
	kept := &keptGateway{db: db}
	stored, err := db.Setting(gatewaySetting)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal([]byte(cmp.Or(stored, "{}")), &kept.settings); err != nil {
		return nil, fmt.Errorf("reading the gateway's settings: %w", err)
	}
	if kept.Gateway, err = gateway.Open(gateway.Config{DenialsDir: h.denialsDir(), Ledger: book, Secrets: h.Secrets(), Logger: logger}); err != nil {
		return nil, err
	}
	if err := kept.change(given); err != nil {
		kept.Close()
		return nil, err
	}
	return kept, nil
}

func (k *keptGateway) current() gateway.Settings {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.settings
}

func (k *keptGateway) change(given gateway.Settings) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	next := k.settings.With(given)
	encoded, err := json.Marshal(next)
	if err = cmp.Or(err, next.Check()); err == nil && !next.Equal(k.settings) {
		err = k.db.SetSetting(gatewaySetting, string(encoded))
	}
	if err != nil {
		return err
	}
	k.settings = next
	if len(next.Flags()) > 0 {
		k.Logger.Info("the egress gateway has settings", "flags", next.String())
	}
	return k.Configure(next)
}

func (h Home) configure(ctx context.Context, current, given gateway.Settings) error {
	if current.With(given).Equal(current) {
		return nil
	}
	body, err := json.Marshal(given)
	if err == nil {
		_, err = h.post(ctx, settingsPath, body)
	}
	if err != nil {
		return fmt.Errorf("giving the running runtime %s: %w; stop it with `axsync local down` and try again", given, err)
	}
	return nil
}

// Denials lists what the home's tasks were refused. It starts nothing.
func Denials(ctx context.Context, home Home) ([]gateway.Denial, error) {
	if _, err := home.ask(ctx, denialsPath); err != nil {
		return nil, err
	}
	return gateway.ReadDenials(home.denialsDir())
}
