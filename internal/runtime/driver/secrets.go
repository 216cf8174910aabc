package driver

import (
	"errors"

	"github.com/axsync/axsync/internal/runtime/secrets"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/substrate/ateapi"
)

// secretVariables gives a runner the secrets that its launch spec names, from the actor's own
// namespace. It leaves out one that is not stored, and the runner then says how to store it.
func (n *namespaces) secretVariables(atespace string, env []*ateapi.EnvVar) (variables []string) {
	values := map[string]string{}
	for _, variable := range env {
		values[variable.Name] = variable.Value
	}
	assignment, _ := launch.Decode(func(name string) string { return values[name] }) // another client's template has none
	for variable, ref := range assignment.Spec.Secrets {
		value, err := n.gateway.Secrets.Get(secrets.Ref{Namespace: atespace, Name: ref.Name, Key: ref.Key})
		switch {
		case err == nil:
			variables = append(variables, launch.SecretPrefix+variable+"="+value)
		case !errors.Is(err, secrets.ErrMissing):
			n.logger.Warn("could not read a secret", "err", err)
		}
	}
	return variables
}
