package sync_test

import (
	"testing"

	"github.com/axsync/axsync/internal/runtime/local"
)

// TestFaultsLikeACluster repeats the tests whose faults can meet a cluster's waits and workers.
func TestFaultsLikeACluster(t *testing.T) {
	t.Setenv(local.ClusterVariable, "5ms,5m")
	t.Run("kills", TestAnApplyThatIsKilledAtAnyWriteIsHealedByTheNext)
	t.Run("lost replies", TestLostRepliesGiveOneActorThatStartsOnce)
	t.Run("one failure", TestOneTasksFailureDoesNotStopTheRest)
}
