package judge

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"

	"github.com/axsync/axsync/egress"
)

// maxCommandBytes bounds the list of refs that starts a push: about 1,500 of them. Its pack has no bound.
const maxCommandBytes = 192 << 10

func mayBeGit(r *http.Request) bool {
	return strings.HasSuffix(r.URL.Path, "-pack") || strings.HasSuffix(r.URL.Path, "/info/refs")
}

// push is the start of a request to git-receive-pack.
type push struct {
	refs, capabilities []string
}

var (
	// An object's name has 40 digits, or 64 with SHA-256.
	updateLine  = regexp.MustCompile(`^(?:[0-9a-f]{40} [0-9a-f]{40}|[0-9a-f]{64} [0-9a-f]{64}) (refs/[^\s]+)$`)
	shallowLine = regexp.MustCompile(`^shallow [0-9a-f]{40,64}$`)

	errNotAPush = errors.New("its list of refs cannot be read; a signed push, or one of over 1,000 refs, cannot be judged")
)

// parsePush reads up to the flush that ends the commands.
func parsePush(body io.Reader) (push, error) {
	var p push
	for lines := pktline.NewScanner(io.LimitReader(body, maxCommandBytes)); lines.Scan(); {
		if len(lines.Bytes()) == 0 {
			return p, nil
		}
		// Git takes capabilities from any line.
		line, capabilities, _ := strings.Cut(strings.TrimSuffix(string(lines.Bytes()), "\n"), "\x00")
		p.capabilities = append(p.capabilities, strings.Fields(capabilities)...)
		if update := updateLine.FindStringSubmatch(line); update != nil {
			p.refs = append(p.refs, update[1])
		} else if !shallowLine.MatchString(line) {
			break
		}
	}
	return p, errNotAPush
}

func (v *Verdict) readPush(r *http.Request, rules *egress.Requests) *Refusal {
	if err := checkEncoding(r); err != nil {
		return unclear(err)
	}
	var read bytes.Buffer
	p, err := parsePush(io.TeeReader(r.Body, &read))
	r.Body = &heldBody{read.Bytes(), r.Body, func() {}}
	if err != nil {
		return unclear(err)
	}
	updates := make([]egress.Request, len(p.refs))
	for i, ref := range p.refs {
		if updates[i], err = v.line.To(ref); err != nil {
			return unclear(errNotAPush)
		}
	}
	if len(updates) > 0 { // Git tries the way with an empty push before a large one.
		v.Asked = updates
	}
	refusal := firstRefused(updates, rules)
	// An option can do anything: on Gitea, one makes the repository public.
	if refusal == nil && slices.ContainsFunc(p.capabilities, func(c string) bool { return strings.Contains(c, "push-options") }) {
		refusal = &Refusal{Reason: "no request rule allows push options"}
	}
	if refusal != nil {
		refusal.answer = func(w http.ResponseWriter, message string) { p.refuse(w, r, message) }
	}
	return refusal
}

// refuse rejects every ref, as a server's hook would.
func (p push) refuse(w http.ResponseWriter, r *http.Request, message string) {
	if !slices.Contains(p.capabilities, "report-status") && !slices.Contains(p.capabilities, "report-status-v2") {
		http.Error(w, message, http.StatusForbidden)
		return
	}
	_, _ = io.Copy(io.Discard, r.Body) // Git reads no answer before it has sent its pack
	w.Header().Set("Content-Type", "application/x-git-receive-pack-result")
	var report bytes.Buffer
	lines := pktline.NewEncoder(&report)
	_ = lines.EncodeString("unpack ok\n")
	for _, ref := range p.refs {
		_ = lines.EncodeString(fmt.Sprintf("ng %s %s\n", ref, message))
	}
	_ = lines.Flush()
	if !slices.Contains(p.capabilities, "side-band-64k") {
		_, _ = report.WriteTo(w)
		return
	}
	_, _ = report.WriteTo(sideband.NewMuxer(sideband.Sideband, w))
	_ = pktline.NewEncoder(w).Flush()
}
