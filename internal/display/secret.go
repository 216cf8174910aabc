package display

import (
	"errors"
	"strings"
)

// HideSecret hides each mention of secret. An error that has one loses its chain, which would still hold it.
func HideSecret(err error, secret string) error {
	if err == nil || secret == "" || !strings.Contains(err.Error(), secret) {
		return err
	}
	return errors.New(strings.ReplaceAll(err.Error(), secret, "***"))
}
