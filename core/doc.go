// Package core is annpar's indexes as a Go library: nearest-neighbour search on a graph or on inverted lists,
// at the recall that is asked for, beside writes.
//
// Make an Index with New or Load. Any number of goroutines may search and change it at once: writers take turns, and each
// search sees one version of the index. Vectors are passed as one slice, row after row. Its memory lies outside Go's heap,
// so an index must be closed.
//
// This package holds an index's versions, runs its upkeep, and chooses its kind. The work is in
// package engine, which all kinds share, and in the kinds themselves, graphindex and ivfindex.
package core
