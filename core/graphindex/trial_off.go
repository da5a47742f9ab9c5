//go:build !trials

package graphindex

import "annpar/core/graphindex/walk"

// Without the build tag "trials", no benchmark can change a search.

func (*search) applyTrial(*walk.Request) {}

func (*search) lockstep() *walk.Lockstep { return nil }
