// Package tuning lets a benchmark sweep the few sizes whose best values depend on the hardware.
package tuning

import (
	"os"
	"strconv"
)

// sweeping is set in the benchmark's own build alone: -ldflags=-X=annpar/core/tuning.sweeping=yes.
var sweeping string

// Int is the usual value of a size. In a build for sweeps, the variable ANNPAR_<name> takes its place if that is above 0.
func Int(name string, usual int) int {
	value, err := strconv.Atoi(os.Getenv("ANNPAR_" + name))
	if sweeping == "" || err != nil || value < 1 {
		return usual
	}
	return value
}
