//go:build trials

// Command clocks models one query on many cores, on any machine. The workers of a real search take turns,
// and each has a clock that advances by fixed costs. It measures nothing.
// bench/model.py runs it: clocks INDEX QUERIES, with the queries as raw float32.
package main

import (
	"fmt"
	"log"
	"os"

	"annpar/bench/internal/command"
	"annpar/core"
)

var (
	walkMicroseconds = []float64{200, 600, 2000}
	workerCounts     = []int{2, 4, 8, 16}
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: clocks INDEX QUERIES")
	}
	m := newModel(command.LoadIndex(os.Args[1]), command.LoadQueries(os.Args[2]))
	printHeader()
	for _, microseconds := range walkMicroseconds {
		ef := m.efFor(microseconds)
		printCase(m, fmt.Sprintf("`ef=%d`", ef), core.SearchOptions{Ef: ef})
	}
	printCase(m, "`recall=0.999`", core.SearchOptions{Recall: 0.999})
}

func printHeader() {
	cells := []string{"modelled µs (speed-up)", "threads=1"}
	for _, workers := range workerCounts {
		cells = append(cells, fmt.Sprint(workers))
	}
	cells = append(cells, fmt.Sprintf("at %d: workers used", workerCounts[len(workerCounts)-1]))
	command.PrintHeader(append(cells, partNames[:]...)...)
}

// printCase gives the time for each number of workers, and its parts for the last.
func printCase(m *model, name string, options core.SearchOptions) {
	alone := m.run(options, 1).microseconds()
	cells := []string{name, fmt.Sprintf("%.0f", alone)}
	var shared outcome
	for _, workers := range workerCounts {
		shared = m.run(options, workers)
		cells = append(cells, fmt.Sprintf("%.0f (%.1f)", shared.microseconds(), alone/shared.microseconds()))
	}
	cells = append(cells, fmt.Sprintf("%.0f", shared.workers()))
	for p := range partCount {
		cells = append(cells, fmt.Sprintf("%.0f%%", 100*shared.share(p)))
	}
	command.PrintRow(cells...)
}
