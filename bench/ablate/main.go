//go:build trials

// Command ablate switches the techniques of a search off one by one, which no public API can.
// bench/ablation.py runs it: ablate walk|iqan INDEX QUERIES, with the queries as raw float32.
package main

import (
	"log"
	"os"

	"annpar/bench/internal/command"
)

func main() {
	tables := map[string]func(*subject){"walk": walkTable, "iqan": iqanTable}
	if len(os.Args) != 4 || tables[os.Args[1]] == nil {
		log.Fatal("usage: ablate walk|iqan INDEX QUERIES")
	}
	tables[os.Args[1]](newSubject(command.LoadIndex(os.Args[2]), command.LoadQueries(os.Args[3])))
}
