package main

import (
	"bufio"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const webhookSecret, webToken = "bench", "a-token-for-the-bench"

// running is a loop that acts only on webhooks.
type running struct {
	address string
	log     *bufio.Scanner
	command *exec.Cmd
}

func (r *rig) startLoop(flags ...string) *running {
	l := &running{address: freeAddress()}
	l.command = r.command(*binary, append([]string{"run", "--repo", r.fleet, "--listen", l.address, "--interval", "1h", "--drift-interval", "24h"}, flags...)...)
	l.command.Env = append(slices.Clip(l.command.Env), "AXSYNC_WEBHOOK_SECRET="+webhookSecret, "AXSYNC_WEB_TOKEN="+webToken)
	l.log = bufio.NewScanner(must(l.command.StderrPipe()))
	check(l.command.Start())
	l.awaitSync()
	return l
}

func (l *running) kill() {
	_ = l.command.Process.Kill()
	_ = l.command.Wait()
}

func (l *running) awaitSync() {
	for l.log.Scan() {
		if line := l.log.Text(); strings.Contains(line, "INFO synced") || strings.Contains(line, "WARN synced in part") {
			return
		} else if strings.Contains(line, "ERRO") {
			panic(line)
		}
	}
	panic("the loop ended")
}

// discardLog keeps a full pipe from stopping the loop.
func (l *running) discardLog() {
	for l.log.Scan() {
		continue
	}
}

// hint sends a webhook.
func (l *running) hint() {
	request := must(http.NewRequest(http.MethodPost, "http://"+l.address+"/webhook", nil))
	request.Header.Set("X-Hub-Signature-256", "sha256="+hex.EncodeToString(hmac.New(sha256.New, []byte(webhookSecret)).Sum(nil)))
	response, err := http.DefaultClient.Do(request)
	check(err)
	check(response.Body.Close())
}

// push times a webhook until the commit is applied and recorded.
func (l *running) push() cost {
	return timed(func() {
		l.hint()
		l.awaitSync()
	})
}

func loop() {
	var first cost
	for _, size := range []int{*tasks / 10, *tasks, *tasks * 10} {
		s := shape{tasks: size}
		r := newRig("simulated")
		func() {
			defer r.close()
			s.write(r.fleet)
			r.initGit()
			r.run("apply", "--yes")
			one := timeLoop(r, s)
			if first.time == 0 {
				first = one
			}
			row(fmt.Sprintf("one-task commit, %d tasks", size), "%8.1f ms %6.1fx", milliseconds(one.time), ratio(one.time, first.time))
		}()
	}
}

func milliseconds(duration time.Duration) float64 { return duration.Seconds() * 1000 }

func timeLoop(r *rig, s shape) cost {
	l, agents, round := r.startLoop(), s.agents(), 0
	defer l.kill()
	one := median(15, func() cost {
		round++
		i := round * 7919 % len(agents)
		agents[i].command[2] = fmt.Sprint("round-", round)
		write(filepath.Join(r.fleet, agents[i].path(i)), agents[i].manifest(false))
		r.commit(agents[i].path(i))
		return l.push()
	})
	if s.tasks != *tasks {
		return one
	}
	edited := slices.Clone(hosts)
	gateway := median(5, func() cost {
		round++
		edited[0] = fmt.Sprintf("host-%d.example.com", round)
		s.writeGateways(r.fleet, edited)
		r.commit("gateways.yaml")
		return l.push()
	})
	b := newBare(r, s)
	reads := b.readAll()
	writes := median(3, func() cost { return b.writeAll(edited) })
	row(fmt.Sprintf("Gateway edit over %d running tasks", s.tasks), "%8.3f s", gateway.time.Seconds())
	row("  over a no-op plan", "%7.1fx", ratio(gateway.time, r.plan().time))
	row("  over a bare client's writes", "%7.1fx", ratio(gateway.time, writes.time))
	row("  over a bare client's reads and writes", "%7.1fx", ratio(gateway.time, reads.time+writes.time))
	return one
}
