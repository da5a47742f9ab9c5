//go:build trials

package graphindex

import (
	"annpar/core/graphindex/walk"
	"annpar/core/vectors"
)

// A Trial changes a search for the sake of a benchmark. It is the Trial of an engine.Query.
type Trial struct {
	Ablation  walk.Ablation
	Precision vectors.Precision // the coarsest that may be read
	// Lockstep, if set, drives the query's Threads as workers on the calling thread, for one row at a time.
	Lockstep *walk.Lockstep
}

func (s *search) trial() Trial {
	trial, _ := s.query.Trial.(Trial)
	return trial
}

func (s *search) applyTrial(r *walk.Request) {
	r.Ablation = s.trial().Ablation
	r.Precision = max(r.Precision, s.trial().Precision)
}

func (s *search) lockstep() *walk.Lockstep { return s.trial().Lockstep }
