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
	issuer   issuerServer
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
	kept.Gateway, err = gateway.Open(gateway.Config{
		DenialsDir: h.denialsDir(), Addresses: gateway.AddressBook(h.path("addresses")),
		Ledger: book, Secrets: h.Secrets(), SigningKey: h.SigningKey(), Logger: logger,
	})
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(kept.Configure(kept.settings), kept.change(given)); err != nil {
		kept.Close()
		return nil, err
	}
	if len(kept.settings.Flags()) > 0 {
		logger.Info("the egress gateway has settings", "flags", kept.settings.String())
	}
	kept.publishKeys()
	return kept, nil
}

// publishKeys only warns, since a port that another program took must not keep the runtime down.
func (k *keptGateway) publishKeys() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := k.issuer.moveTo(k.settings.IssuerListen, k.Issuer); err != nil {
		k.Logger.Warn("the keys of identity tokens are not served", "err", err)
	}
}

func (k *keptGateway) Close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.issuer.close()
	k.Gateway.Close()
}

func (k *keptGateway) current() gateway.Settings {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.settings.Masked()
}

func (k *keptGateway) change(given gateway.Settings) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	next := k.settings.With(given)
	if next.Equal(k.settings) {
		return nil
	}
	if err := k.store(next); err != nil {
		_ = k.issuer.moveTo(k.settings.IssuerListen, k.Issuer) // publishKeys tries again
		return err
	}
	k.settings = next
	k.Logger.Info("the egress gateway's settings changed", "flags", next.String())
	return k.Configure(next)
}

// store keeps settings only if they work.
func (k *keptGateway) store(next gateway.Settings) error {
	encoded, err := json.Marshal(next)
	if err := cmp.Or(err, next.Check()); err != nil {
		return err
	}
	if next.IssuerListen != k.settings.IssuerListen {
		if err := k.issuer.moveTo(next.IssuerListen, k.Issuer); err != nil {
			return err
		}
	}
	return k.db.SetSetting(gatewaySetting, string(encoded))
}

// configure sends a proxy's credentials each time, since current has them masked.
func (h Home) configure(ctx context.Context, current, given gateway.Settings) error {
	if current.With(given).Equal(current) {
		return nil
	}
	body, err := json.Marshal(given)
	if err != nil {
		return err
	}
	status, err := h.post(ctx, settingsPath, body)
	if err != nil {
		return fmt.Errorf("giving the running runtime %s: %w", given, err)
	}
	if !status.Settings.With(given).Masked().Equal(status.Settings) {
		return fmt.Errorf("the running runtime is too old for %s; stop it with `axsync local down` and try again", given)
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
