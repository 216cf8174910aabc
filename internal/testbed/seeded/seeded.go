// Package seeded gives the properties of a test that imports it a fixed seed. -rapid.seed chooses another.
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
