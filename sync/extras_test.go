package sync_test

import (
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/axsync/axsync/manifest"
)

func TestASettingThatTheTargetCannotEnforceStopsOnlyItsTask(t *testing.T) {
	w := newWorld(t)
	w.task("plain", "")
	w.task("reader", "")
	w.files[manifest.ConfigFile] = "tasks: [{match: {name: reader}, secrets: {URL: {name: db, key: url}}}]\n"
	w.failCalls("Describe", "", codes.Unimplemented)
	onCluster := w.plan()
	equal(t, "changes", actions(onCluster.Changes), []string{"create plain"})
	equal(t, "the problem names the setting", strings.Contains(onCluster.Problems[0].Message, "cannot enforce the setting secrets"), true)

	w.failCalls("none", "", codes.OK)
	w.wantApply("create plain", "create reader")
}
