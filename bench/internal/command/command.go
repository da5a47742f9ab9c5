// Package command has what the benchmarks in Go share: the files that bench/commands.py passes them, and their tables.
package command

import (
	"encoding/binary"
	"fmt"
	"log"
	"os"
	"strings"

	"annpar/core"
)

// Must ends the command on an error.
func Must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// LoadIndex reads a saved index into memory.
func LoadIndex(path string) *core.Index {
	file := Must(os.Open(path))
	defer file.Close()
	return Must(core.LoadFile(file, false, core.LoadOptions{}))
}

// LoadQueries reads a file of raw float32.
func LoadQueries(path string) []float32 {
	raw := Must(os.ReadFile(path))
	queries := make([]float32, len(raw)/4)
	Must(binary.Decode(raw, binary.NativeEndian, queries))
	return queries
}

// PrintRow prints a row of a Markdown table.
func PrintRow(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

// PrintHeader begins a Markdown table.
func PrintHeader(cells ...string) {
	PrintRow(cells...)
	fmt.Println(strings.Repeat("| --- ", len(cells)) + "|")
}
