package agent

import (
	"bytes"
	"encoding/json"
	"errors"
)

// kept is a part of a conversation. One that was received goes back as it came, since
// providers sign a model's thoughts in fields that the agent has no use for.
type kept[T any] struct {
	value    T
	received json.RawMessage
}

func (k kept[T]) MarshalJSON() ([]byte, error) {
	if k.received != nil {
		return k.received, nil
	}
	return json.Marshal(k.value)
}

// UnmarshalJSON skips a field of another type, as a kind of part that the agent does not know may have.
func (k *kept[T]) UnmarshalJSON(data []byte) error {
	k.received = bytes.Clone(data)
	err := json.Unmarshal(data, &k.value)
	if _, isOther := errors.AsType[*json.UnmarshalTypeError](err); isOther {
		return nil
	}
	return err
}
