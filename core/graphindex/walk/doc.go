// Package walk is the beam search on a graph: on one thread, for the build, and with several threads on one query (iQAN).
//
// A walk keeps the best candidates that it has seen in a sorted queue. In each step it expands some of them, which
// means that it scores their unvisited neighbours and offers those to the queue. The beam is the head of the queue, from
// which candidates may be expanded. The trail is every slot that the walk has scored, in order and with its score.
//
// A [Walker] is that search on one thread:
//
//	walker.go      its state and memory
//	visited.go     its visited set and its trail
//	step.go        one step
//	stop.go        where it stops
//	acorn.go       how it keeps to a filter
//	widen.go       how it goes on with a wider beam
//
// A [Searcher] answers a [Request]. It walks, weighs the walk (confidence.go), and reranks the candidates (rerank.go).
// It may share the walk with helper threads. Each thread is then a worker, and the caller's is the leader:
//
//	leader.go        the caller starts and ends a shared walk
//	shared_walk.go   the helpers join it
//	shared_state.go  what the workers share
//	owning.go        the default form, in which each slot has one owner
//	merging.go       the form in iQAN's paper
//	report.go        the workers merge their results
//
// A [Lockstep] runs the workers in turns on one thread, for tests and benchmarks.
package walk
