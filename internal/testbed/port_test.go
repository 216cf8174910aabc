package testbed

import (
	"net"
	"testing"
)

func TestAReservedPortGoesOnlyToWhoeverNamesIt(t *testing.T) {
	reserved := map[string]bool{}
	for range 100 {
		reserved["127.0.0.1:"+Port(t)] = true
	}
	Equal(t, len(reserved), 100)
	for range 2000 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		Check(t, err)
		Check(t, listener.Close())
		if reserved[listener.Addr().String()] {
			t.Fatalf("%s was given away", listener.Addr())
		}
	}
	for address := range reserved {
		listener, err := net.Listen("tcp", address)
		Check(t, err)
		Check(t, listener.Close())
	}
}
