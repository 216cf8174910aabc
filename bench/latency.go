package main

import (
	"net"
	"path/filepath"
	"slices"
	"time"
)

const addedLatency = 20 * time.Millisecond

func withLatency() {
	applyAndPlan(shape{tasks: *tasks}, func(r *rig) {
		listener := must(net.Listen("unix", filepath.Join(r.dir, "slow.sock")))
		defer listener.Close()
		go func() {
			for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
				server := must(net.Dial("unix", r.socket()))
				go delay(server, client)
				go delay(client, server)
			}
		}()
		direct, slow := r.plan(), r.plan("--substrate", "unix://"+listener.Addr().String())
		row("plan", "%s", direct)
		row("plan, 20 ms added to every call", "%s %6.1fx", slow, ratio(slow.time, direct.time))
	}, likeCluster)
}

// delay passes bytes on half of the added latency late, without limiting their rate.
func delay(to, from net.Conn) {
	type packet struct {
		data []byte
		due  time.Time
	}
	packets := make(chan packet, 1<<16)
	go func() {
		defer close(packets)
		buffer := make([]byte, 256<<10)
		for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
			packets <- packet{slices.Clone(buffer[:n]), time.Now().Add(addedLatency / 2)}
		}
	}()
	defer to.Close()
	for packet := range packets {
		time.Sleep(time.Until(packet.due))
		_, _ = to.Write(packet.data)
	}
}
