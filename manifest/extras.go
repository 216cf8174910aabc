package manifest

import "github.com/axsync/axsync/launch"

// ExtraSettings names the task's settings that Substrate v1 cannot enforce. A target must say
// that it does, or the task is not applied. t may be nil.
func (t *Task) ExtraSettings() (names []string) {
	if t == nil {
		return nil
	}
	if len(t.Launch.Secrets) > 0 {
		names = append(names, launch.SecretsSetting)
	}
	return append(names, t.Egress.ExtraSettings()...)
}
