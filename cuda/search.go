package cuda

// #include "kernels/arguments.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"annpar/core/arena"
	"annpar/core/ivf"
	"annpar/core/store"
	"annpar/core/team"
)

const (
	cancelInterval = 10 * time.Millisecond
	// Up to so many values of centroids, the CPU ranks them for one query sooner than the device could answer.
	rankedOnCPU = 1 << 20
	// A stream keeps host memory up to this size between searches.
	keptBytes = 1 << 22
)

// A searcher is a stream in the hands of a search.
type searcher struct {
	*stream
	lists *backend
}

func (b *backend) Acquire(timeout time.Duration, progress *team.Progress) (ivf.Stream, error) {
	select {
	case s := <-b.idle:
		return searcher{s, b}, nil
	default:
	}
	left := cmp.Or(timeout, math.MaxInt64)
	for start := team.Now(); left > 0 && progress.Err() == nil; left = cmp.Or(timeout, math.MaxInt64) - (team.Now() - start) {
		select {
		case s := <-b.idle:
			return searcher{s, b}, nil
		case <-time.After(min(left, cancelInterval)):
		}
	}
	return nil, cmp.Or(progress.Err(), fmt.Errorf("%w: all %d are running searches; raise timeout, or streams", ivf.ErrBusy, cap(b.idle)))
}

func (s searcher) Release() {
	if s.repay(); s.input.Bytes()+s.output.Bytes() > keptBytes {
		s.input.Release()
		s.output.Release()
	}
	s.idle <- s.stream
}

// errSplit says that some searches need too much memory to run together.
var errSplit = errors.New("split")

// prepare finds the memory for a launch of some searches, which sends and gets back some of its bytes.
func (s searcher) prepare(searches, bytes, sent, received int) (address, error) {
	if searches > 1 && bytes > loanBytes {
		return 0, errSplit
	}
	base, err := s.room(bytes)
	if err != nil && searches > 1 {
		return 0, errSplit
	}
	return base, cmp.Or(err, s.input.Scratch(sent), s.output.Scratch(received))
}

// inParts halves a batch until run finds the memory for each part.
func inParts[T any](batch []T, run func([]T) error) error {
	if err := run(batch); err != errSplit {
		return err
	}
	if err := inParts(batch[:len(batch)/2], run); err != nil {
		return err
	}
	return inParts(batch[len(batch)/2:], run)
}

// least has the device choose each search's least candidates. It returns, for each, how many there were, and then those keys.
func (s searcher) least(arguments C.SelectArguments, results part[ivf.Key]) ([]ivf.Key, error) {
	launch(s.stream, selectKernel, int(arguments.count), 1, arguments)
	keys := part[ivf.Key]{count: results.count}.in(&s.output)
	return keys, s.download(arena.AsBytes(keys), arguments.results)
}

func (s searcher) Rank(queries []*ivf.Query, n int) error {
	m := s.lists.model
	if len(queries) == 1 && m.Lists*m.Width <= rankedOnCPU {
		return queries[0].RankOnCPU(n)
	}
	return inParts(queries, func(queries []*ivf.Query) error {
		var p plan
		vectors, scores, results := planned[float32](&p, len(queries)*m.Width), planned[ivf.Key](&p, len(queries)*m.Lists), planned[ivf.Key](&p, len(queries)*(n+1))
		base, err := s.prepare(len(queries), p.bytes, scores.offset, p.bytes-results.offset)
		if err != nil {
			return err
		}
		for i, q := range queries {
			copy(vectors.in(&s.input)[i*m.Width:], q.Vector)
		}
		s.upload(base, s.input.Items[:scores.offset])
		count := C.u32(len(queries))
		launch(s.stream, scoreCentroidsKernel, scores.count, C.THREADS, C.CentroidArguments{
			model: s.lists.onDevice, vectors: vectors.at(base), keys: scores.at(base), count: count,
		})
		keys, err := s.least(C.SelectArguments{
			candidates: scores.at(base), results: results.at(base), count: count, keep: C.u32(n), room: C.u32(m.Lists),
		}, results)
		for i := 0; i < len(queries) && err == nil; i++ {
			ranked := keys[i*(n+1)+1:][:n]
			slices.Sort(ranked)
			err = queries[i].SetProbes(ranked)
		}
		return err
	})
}

// A page is the next part of one query's candidates, in the order of their keys. The first nearly always settles it.
// More are needed where product codes are coarse, keys tie, or entries are not the query's to see.
type page struct {
	*ivf.Query
	lowest ivf.Key
	done   bool
}

// A round fetches a page for each of some queries.
type round struct {
	directory  uint32
	keep, room int // the keys on a page, and the candidates that it is chosen from
	needed     int // the most room that a query has lacked
}

func (s searcher) Scan(directory uint32, queries []*ivf.Query) error {
	pages := make([]page, len(queries))
	for i, q := range queries {
		pages[i].Query = q
	}
	first := queries[0]
	slots, probes := first.Store.Count, len(first.Unscanned())
	r := round{directory: directory, keep: first.K + 8}
	if first.Bound < store.Unbounded {
		r.keep = min(r.keep, C.MOST_KEPT)
	} else if s.lists.isProduct() {
		r.keep = 6*first.K + 100
	}
	for len(pages) > 0 {
		r.keep = min(r.keep, slots+1)
		if r.room = probes * r.keep; r.keep > C.MOST_KEPT {
			r.room = max(probes*(2*slots/s.lists.model.Lists+C.LANES), r.needed)
		}
		r.room = min(r.room, slots)
		if err := cmp.Or(first.Err(), inParts(pages, func(pages []page) error { return s.fetch(&r, pages) })); err != nil {
			return err
		}
		if pages = slices.DeleteFunc(pages, func(p page) bool { return p.done }); r.needed <= r.room {
			r.keep *= 8
		}
	}
	return nil
}

func (s searcher) fetch(r *round, pages []page) error {
	m, first := s.lists.model, pages[0]
	var p plan
	searches, probes := planned[C.Search](&p, len(pages)), planned[C.Probe](&p, len(pages)*len(first.Unscanned()))
	vectors, mask := planned[float32](&p, len(pages)*m.Width), planned[uint64](&p, len(first.Mask.Words()))
	candidates, results := planned[ivf.Key](&p, len(pages)*r.room), planned[ivf.Key](&p, len(pages)*(r.keep+1))
	base, err := s.prepare(len(pages), p.bytes, candidates.offset, p.bytes-results.offset)
	if err != nil {
		return err
	}
	kernel, scan := scanFlatKernel, C.ScanArguments{
		model: s.lists.onDevice, searches: searches.at(base), probes: probes.at(base), vectors: vectors.at(base), candidates: candidates.at(base),
		count: C.u32(probes.count), directory: C.u32(r.directory), slots: C.u32(first.Store.Count), keep: C.u32(r.keep), room: C.u32(r.room),
	}
	if copy(mask.in(&s.input), first.Mask.Words()) > 0 {
		scan.mask = mask.at(base)
	}
	for i, page := range pages {
		vector := page.Vector
		if s.lists.isProduct() {
			kernel, vector = scanProductKernel, page.Turned
		}
		copy(vectors.in(&s.input)[i*m.Width:], vector)
		searches.in(&s.input)[i] = C.Search{lowest: C.u64(page.lowest), limit: C.u64(page.Limit())}
		for rank, list := range page.Unscanned() { // the nearest lists first, so that they lower the limit for the others
			probes.in(&s.input)[rank*len(pages)+i] = s.probe(page.Query, i, list)
		}
	}
	s.upload(base, s.input.Items[:candidates.offset])
	launch(s.stream, kernel, probes.count, 1, scan)
	keys, err := s.least(C.SelectArguments{
		searches: scan.searches, candidates: scan.candidates, results: results.at(base), count: C.u32(len(pages)), keep: scan.keep, room: scan.room,
	}, results)
	for i := 0; i < len(pages) && err == nil; i++ {
		page, found := &pages[i], int(keys[i*(r.keep+1)])
		if found > first.Store.Count {
			return deviceError("the lists on the device hold more entries than the index has vectors")
		}
		if found > r.room {
			r.needed = max(r.needed, min(found+found/8, first.Store.Count))
			continue
		}
		offered := keys[i*(r.keep+1)+1:][:min(found, r.keep)]
		if err = page.Offer(offered, !s.lists.isProduct()); found >= r.keep {
			page.lowest = slices.Max(offered) + 1
		}
		page.done = found < r.keep || page.lowest > page.Limit()
	}
	return err
}

func (s searcher) probe(q *ivf.Query, search int, list ivf.Key) C.Probe {
	probe := C.Probe{search: C.u32(search), list: C.u32(list.Number())}
	if s.lists.isProduct() {
		w := q.TableWeights(list)
		probe.constant, probe.square, probe.norm, probe.dot, probe.error = C.float(w.Constant), C.float(w.Square), C.float(w.Norm), C.float(w.Dot), C.float(w.Error)
	}
	return probe
}
