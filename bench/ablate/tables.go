//go:build trials

package main

import (
	"fmt"

	"annpar/bench/internal/command"
	"annpar/core"
	"annpar/core/graphindex/walk"
	"annpar/core/parallel"
	"annpar/core/vectors"
)

// walkTable adds one technique in each row, and times it at a recall of 0.99.
func walkTable(s *subject) {
	const plain = walk.OnePath | walk.FixedBeam
	steps := []struct {
		name string
		core.Trial
	}{
		{"one pass", core.Trial{Ablation: plain | walk.OnePass, Precision: vectors.Values}},
		{"two passes", core.Trial{Ablation: plain | walk.Unbatched, Precision: vectors.Values}},
		{"four rows at a time", core.Trial{Ablation: plain, Precision: vectors.Values}},
		{"8-bit codes", core.Trial{Ablation: plain, Precision: vectors.Codes}},
		{"several paths in a step", core.Trial{Ablation: walk.FixedBeam, Precision: vectors.Codes}},
		{"a beam that fits the query", core.Trial{Precision: vectors.Codes}},
		{`codes="auto"`, core.Trial{}},
	}
	header := []string{"µs at recall 0.99, with"}
	rows := make([][]string, len(steps))
	for _, k := range []int{10, 100, 1000} {
		header = append(header, fmt.Sprint("k=", k))
		searches := make([]search, len(steps))
		ef := min(k+k/2+60, s.size) // a first guess
		for i, step := range steps {
			searches[i] = search{core.SearchOptions{K: k}, step.Trial}
			walksAsTheFirst := i == 1 || i == 2
			if !walksAsTheFirst {
				ef = s.leastEf(searches[i], 0.99, ef)
			}
			searches[i].Ef = ef
		}
		for i, microseconds := range s.inTurns(searches) {
			rows[i] = append(rows[i], fmt.Sprintf("%.0f", microseconds))
		}
	}
	command.PrintHeader(header...)
	for i, step := range steps {
		command.PrintRow(append([]string{step.name}, rows[i]...)...)
	}
}

// iqanTable counts the work of workers in lockstep at k=100 and a recall of 0.999, over that of a walk that expands one
// candidate at a time. The last column is the speed-up on all real cores over the default on one.
func iqanTable(s *subject) {
	const k, recall = 100, 0.999
	lockstep := new(walk.Lockstep)
	ef := min(5*k, s.size) // a first guess
	count := func(workers int, merging bool, ablation walk.Ablation) (scored, rounds float64) {
		options := search{core.SearchOptions{K: k, Threads: workers, Merging: merging}, core.Trial{Ablation: ablation, Lockstep: lockstep}}
		ef = s.leastEf(options, recall, ef)
		options.Ef = ef
		lockstep.Scored = 0
		lockstep.Rounds = 0
		s.run(options)
		return float64(lockstep.Scored) / float64(s.count()), float64(lockstep.Rounds) / float64(s.count())
	}
	scoredAlone, roundsAlone := count(1, false, walk.OnePath)
	alone := search{SearchOptions: core.SearchOptions{K: k, Threads: 1}}
	alone.Ef = s.leastEf(alone, recall, ef)
	fmt.Printf("One at a time: %.0f distances in %.0f rounds.\n\n", scoredAlone, roundsAlone)
	command.PrintHeader("distances, rounds", "2 workers", "4", "16", "32", fmt.Sprint("speed on ", parallel.CPUs, " cores over the default on one"))
	for _, form := range []struct {
		name     string
		merging  bool
		ablation walk.Ablation
	}{
		{"path-wise alone", true, walk.OnePath | walk.Unstaged | walk.Unchecked},
		{"with staging", true, walk.OnePath | walk.Unchecked},
		{"with redundancy-aware merges", true, walk.OnePath},
		{`with several paths each: iqan="paper"`, true, 0},
		{"owners, one path each", false, walk.OnePath},
		{"owners: the default", false, 0},
	} {
		cells := []string{form.name}
		for _, workers := range []int{2, 4, 16, 32} {
			scored, rounds := count(workers, form.merging, form.ablation)
			cells = append(cells, fmt.Sprintf("%.2f, %.3f", scored/scoredAlone, rounds/roundsAlone))
		}
		shared := search{core.SearchOptions{K: k, Threads: parallel.CPUs, Merging: form.merging}, core.Trial{Ablation: form.ablation}}
		shared.Ef = s.leastEf(shared, recall, alone.Ef)
		times := s.inTurns([]search{alone, shared})
		command.PrintRow(append(cells, fmt.Sprintf("%.2f", times[0]/times[1]))...)
	}
}
