// Package seeded, once imported, gives a test's properties a fixed seed. -rapid.seed chooses another.
package seeded

import (
	"flag"

	_ "pgregory.net/rapid" // declares the flag
)

func init() {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
}
