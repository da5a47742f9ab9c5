package main

// #include "const.h"
import "C"

import (
	"annpar/core"
	"annpar/core/engine"
	"annpar/core/graphindex"
	"annpar/core/ivfindex"
)

// Other languages take their limits from annpar.h. If one differs from Go's, its index here is out of range and the build fails.
var _ = [...]struct{}{
	[1]struct{}{}[C.ANNPAR_MAX_DIM-core.MaxDim],
	[1]struct{}{}[C.ANNPAR_MIN_DEGREE-graphindex.MinDegree],
	[1]struct{}{}[C.ANNPAR_MAX_DEGREE-graphindex.MaxDegree],
	[1]struct{}{}[C.ANNPAR_MAX_EF_CONSTRUCTION-graphindex.MaxEfConstruction],
	[1]struct{}{}[C.ANNPAR_MIN_POOL_BYTES-ivfindex.MinPoolBytes],
	[1]struct{}{}[C.ANNPAR_MAX_TUNING_QUERIES-engine.MaxSamples],
}
