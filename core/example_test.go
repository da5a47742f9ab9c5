package core_test

import (
	"bytes"
	"fmt"
	"log"

	"annpar/core"
)

// corners makes an index of the corners of a square, with the ids 0 to 3.
func corners(config core.Config) *core.Index {
	ix, err := core.New(config)
	if err != nil {
		log.Fatal(err)
	}
	values := []float32{0, 0, 0, 4, 4, 0, 4, 4}
	if err := ix.Add(values, core.Batch{Rows: 4, Dim: 2}, nil, core.WriteOptions{}); err != nil {
		log.Fatal(err)
	}
	return ix
}

func Example() {
	ix, err := core.New(core.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer ix.Close()

	values := []float32{0, 0, 0, 4, 4, 0}
	batch := core.Batch{Rows: 3, Dim: 2, IDs: []int64{10, 20, 30}}
	if err := ix.Add(values, batch, nil, core.WriteOptions{}); err != nil {
		log.Fatal(err)
	}

	results := core.Results{IDs: make([]int64, 2), Distances: make([]float32, 2)}
	if _, err := ix.Search([]float32{3, 0}, 2, core.SearchOptions{K: 2}, results); err != nil {
		log.Fatal(err)
	}
	fmt.Println(results.IDs, results.Distances)
	// Output: [30 10] [1 9]
}

func ExampleNewFilter() {
	ix := corners(core.Config{IVF: &core.IVFConfig{}})
	defer ix.Close()
	allButFirst, err := core.NewFilter([]int64{0}, true)
	if err != nil {
		log.Fatal(err)
	}
	defer allButFirst.Close()

	results := core.Results{IDs: make([]int64, 1), Distances: make([]float32, 1)}
	if _, err := ix.Search([]float32{0, 1}, 2, core.SearchOptions{K: 1, Filter: allButFirst}, results); err != nil {
		log.Fatal(err)
	}
	fmt.Println(results.IDs)
	// Output: [1]
}

func ExampleIndex_Within() {
	ix := corners(core.Config{})
	defer ix.Close()
	matches, err := ix.Within([]float32{1, 0}, 2, 10, core.SearchOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer matches.Close()

	results := core.Results{IDs: make([]int64, matches.Total()), Distances: make([]float32, matches.Total())}
	if err := matches.Copy(results, make([]int64, matches.Rows())); err != nil {
		log.Fatal(err)
	}
	fmt.Println(results.IDs, results.Distances)
	// Output: [0 2] [1 9]
}

func ExampleIndex_WriteTo() {
	ix := corners(core.Config{})
	defer ix.Close()
	var file bytes.Buffer
	size, err := ix.WriteTo(&file)
	if err != nil {
		log.Fatal(err)
	}

	loaded, err := core.Load(bytes.NewReader(file.Bytes()), size, core.LoadOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer loaded.Close()
	stats, err := loaded.Stats()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(stats.Count, "vectors of", stats.Dim)
	// Output: 4 vectors of 2
}
