package main

import (
	"strings"
	"testing"

	"github.com/axsync/axsync/internal/runtime/sandbox"
	"github.com/axsync/axsync/internal/testbed"
)

func TestThePageShowsWhatARealTaskWroteAsText(t *testing.T) {
	if err := sandbox.Check(); err != nil {
		testbed.Skip(t, err.Error())
	}
	t.Parallel()
	f := newGitFleet(t)
	const token = "0123456789abcdef"
	f.env = append(f.env, "AXSYNC_WEB_TOKEN="+token)
	f.Write("worker.yaml", taskYAML("worker", `seq 300; printf '<b>log\033[2J\n'; { echo '<i>result'; seq 20000; } > $AX_OUTPUT_FILE; exec sleep 1000`))
	f.Write("failing.yaml", taskYAML("failing", "exit 42"))
	log, _ := f.loop("--listen", "127.0.0.1:0", f.Dir)
	server := strings.Replace(listeningAt(t, log), "//", "//:"+token+"@", 1)

	written := becomes(t, "only its start", fetcher(f, server+"/log?name=worker"))
	holds(t, written, "&lt;i&gt;result", `&lt;b&gt;log\x1b[2J`, "!<i>", "!\n19999\n")
	holds(t, becomes(t, "1 task failed", fetcher(f, server)), "the command exited with code 42", "files of a watched directory")
	becomes(t, "this page wakes nothing", fetcher(f, server+"/log?name=failing"))
}
