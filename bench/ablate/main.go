// Command ablate switches the techniques of a search off one by one, which no public API can.
// bench/ablation.py runs it: ablate walk|iqan INDEX QUERIES, with the queries as raw float32.
package main

import (
	"encoding/binary"
	"fmt"
	"log"
	"os"
	"strings"

	"annpar/core"
	"annpar/core/indexfile"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	tables := map[string]func(*subject){"walk": walkTable, "iqan": iqanTable}
	if len(os.Args) != 4 || tables[os.Args[1]] == nil {
		log.Fatal("usage: ablate walk|iqan INDEX QUERIES")
	}
	index := must(core.Load(must(indexfile.FileSource(must(os.Open(os.Args[2])), false)), core.LoadOptions{}))
	raw := must(os.ReadFile(os.Args[3]))
	queries := make([]float32, len(raw)/4)
	must(binary.Decode(raw, binary.NativeEndian, queries))
	tables[os.Args[1]](newSubject(index, queries))
}

func printRow(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

func printHeader(cells ...string) {
	printRow(cells...)
	fmt.Println(strings.Repeat("| --- ", len(cells)) + "|")
}
