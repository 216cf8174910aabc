package main

import (
	"fmt"
	"path/filepath"
)

// chain times tasks of which each starts when the one before is Ready.
func chain() {
	var first cost
	for _, length := range []int{100, 1000} {
		r := newRig("simulated")
		func() {
			defer r.close()
			settings := "fleet: bench\ntasks:\n"
			for i := range length {
				r.writeTask(fmt.Sprint("step-", i), "")
				if i > 0 {
					settings += fmt.Sprintf("  - {match: {name: step-%d}, dependsOn: [step-%d]}\n", i, i-1)
				}
			}
			write(filepath.Join(r.fleet, "axsync.yaml"), settings)
			took := r.run("apply", "--yes", "--wait")
			if first.time == 0 {
				first = took
			}
			row(fmt.Sprintf("apply --wait of a chain of %d", length), "%8.3f s %6.1fx", took.time.Seconds(), ratio(took.time, first.time))
		}()
	}
}
