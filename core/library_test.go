package core

import (
	"bytes"
	"errors"
	"reflect"
	"testing"

	"annpar/core/internal/sample"
	"annpar/core/store"
)

func TestShortBuffersAreRefused(t *testing.T) {
	ix, values := emptyIndex(t, store.L2), sample.Vectors(1, 20, dim)
	add(t, ix, values, 20, 0)
	search := func(queries []float32, ids, distances int) error {
		_, err := ix.Search(queries, dim, SearchOptions{K: 5}, Results{IDs: make([]int64, ids), Distances: make([]float32, distances)})
		return err
	}
	matches, err := ix.Within(values[:dim], dim, 0, SearchOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer matches.Close()
	for name, err := range map[string]error{
		"ids of results":  search(values[:2*dim], 9, 10),
		"distances":       search(values[:dim], 5, 4),
		"part of a query": search(values[:dim+1], 10, 10),
		"vectors to get":  ix.Get(span(0, 2), dim, make([]float32, dim)),
		"answers":         ix.Contains(span(0, 2), make([]bool, 1)),
		"assigned ids":    ix.Add(values, rowsOf(values), make([]int64, 19), WriteOptions{}),
		"given ids":       ix.Add(values, Batch{Rows: 20, Dim: dim, IDs: span(100, 119)}, nil, WriteOptions{}),
		"vectors to add":  ix.Add(values[dim:], rowsOf(values), nil, WriteOptions{}),
		"queries to tune": ix.Tune(values[:dim+1], dim, WriteOptions{}),
		"matches":         matches.Copy(Results{}, make([]int64, 1)),
		"counts":          matches.Copy(Results{IDs: make([]int64, 9), Distances: make([]float32, 9)}, nil),
	} {
		if !errors.Is(err, ErrInvalid) {
			t.Errorf("too few %s gave %v", name, err)
		}
	}
	if err := search(values[:2*dim], 10, 10); err != nil {
		t.Errorf("just enough room gave %v", err)
	}
	if stats, _ := ix.Stats(); stats.Count != 20 {
		t.Errorf("the index has %d vectors", stats.Count)
	}
}

func TestEverythingCanBeClosedTwice(t *testing.T) {
	ix, values := emptyIndex(t, store.L2), sample.Vectors(1, 2, dim)
	addition, err := ix.BeginAdd(rowsOf(values), nil)
	if err != nil {
		t.Fatal(err)
	}
	addition.Close()
	addition.Close()
	if err := addition.Append(values); !errors.Is(err, ErrInvalid) {
		t.Errorf("a closed add took rows: %v", err)
	}
	add(t, ix, values, 2, 0)
	matches, err := ix.Within(values, dim, 1, SearchOptions{})
	if err != nil {
		t.Fatal(err)
	}
	filter, err := NewFilter(span(0, 1), false)
	if err != nil {
		t.Fatal(err)
	}
	for range 2 {
		matches.Close()
		filter.Close()
		ix.Close()
	}
	if _, err := ix.Stats(); err != ErrClosed {
		t.Errorf("a closed index gave %v", err)
	}
}

func TestASaveWritesTheWholeFileOrSaysWhyNot(t *testing.T) {
	ix := wornIndex(t, 100)
	whole := int64(len(save(t, ix)))
	var file bytes.Buffer
	size, err := ix.Save(&file, SaveOptions{MaxBytes: new(whole - 1)})
	if size != whole || !errors.Is(err, ErrTooLarge) || file.Len() > 0 {
		t.Errorf("with too little room it wrote %d bytes, and gave %d and %v", file.Len(), size, err)
	}
	size, err = ix.Save(&file, SaveOptions{MaxBytes: &whole})
	if size != whole || err != nil || int64(file.Len()) != whole {
		t.Errorf("with just enough it wrote %d bytes, and gave %d and %v", file.Len(), size, err)
	}
}

func TestAStateHoldsNothingThatAForkedChildCannotUse(t *testing.T) {
	var inspect func(path string, typ reflect.Type)
	inspect = func(path string, typ reflect.Type) {
		switch typ.Kind() {
		case reflect.Interface, reflect.Func, reflect.Map, reflect.Chan:
			t.Errorf("%s is of kind %v", path, typ.Kind())
		case reflect.Array, reflect.Slice:
			inspect(path+"[]", typ.Elem())
		case reflect.Struct:
			for field := range typ.Fields() {
				inspect(path+"."+field.Name, field.Type)
			}
		}
		// What a pointer leads to is made anew by its owner's Adopt.
	}
	inspect("state", reflect.TypeFor[state]())
}
