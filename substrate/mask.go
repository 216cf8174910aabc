package substrate

import (
	"context"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/substrate/ateapi"
)

// minMaskedEnvBytes leaves words such as "true" and "default" readable.
const minMaskedEnvBytes = 8

// mask hides in a server's message the secret variables, and what the call sent that no log may hold.
func (c *Client) mask(ctx context.Context, message string, request any) string {
	var secrets []string
	if c.config.Token != nil {
		token, _ := c.config.Token(ctx) // Without one, none was sent.
		secrets = append(secrets, string(token))
	}
	if create, isCreate := request.(*ateapi.CreateActorTemplateRequest); isCreate {
		env := envOf(create.GetActorTemplate())
		assignment, _ := launch.Decode(func(name string) string { return env[name] }) // Not every template has one.
		for _, value := range assignment.Spec.Env {
			if len(value) >= minMaskedEnvBytes {
				secrets = append(secrets, value)
			}
		}
	}
	return display.Mask(message, secrets...)
}

func envOf(template *ateapi.ActorTemplate) map[string]string {
	env := map[string]string{}
	for _, container := range template.GetContainers() {
		for _, variable := range container.GetEnv() {
			env[variable.GetName()] = variable.GetValue()
		}
	}
	return env
}

// maskStatus hides the secret variables that a failed set-up command may have printed.
func maskStatus(status launch.Status) launch.Status {
	status.Message = display.Mask(status.Message)
	for i := range status.Conditions {
		status.Conditions[i].Message = display.Mask(status.Conditions[i].Message)
	}
	return status
}
