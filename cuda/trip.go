package cuda

// #include "kernels/arguments.h"
import "C"

import (
	"errors"
	"math"
	"sync/atomic"
	"time"

	"annpar/core/ivfindex/lists"
	"annpar/core/tuning"
)

const (
	// A caller spins so long for its answer, and then sleeps.
	singlePatience, bulkPatience = 300 * time.Microsecond, 2 * time.Millisecond
	// Every block of rank_one reads a single search from the host, up to so many bytes. A larger one is copied first.
	mostReadInPlace = 1 << 13
)

// A search's grid has at most so many blocks for each multiprocessor. With many, each
// is soon over, and then makes way for those of a stream with a higher priority.
var blocksPerMultiprocessor = tuning.Int("BLOCKS_PER_MULTIPROCESSOR", 64)

// errMoreTasks says that a trip has raised its room for tasks, and has to be laid out and run again.
var errMoreTasks = errors.New("more tasks")

// A trip takes some lookups to the device and back. The host packs them in pinned memory. The kernels rank
// the lists, scan them, and write a page of keys for each lookup to pinned memory, where the host unpacks it.
type trip struct {
	backend *backend
	batch   *lists.Batch
	lookups []lists.Lookup
	// firstRanked has where the ranked lists of each lookup begin, and then where they all end.
	firstRanked []int
	shape
	layout
}

func (b *backend) newTrip(batch *lists.Batch, lookups []lists.Lookup) *trip {
	t := &trip{backend: b, batch: batch, lookups: lookups, shape: b.shapeOf(batch, lookups)}
	t.firstRanked = make([]int, len(lookups)+1)
	if batch.IsJudged() { // Its confidence goes by its probes and the next list.
		for i := range lookups {
			t.firstRanked[i+1] = t.firstRanked[i] + min(lookups[i].Probes+1, b.model.ListCount)
		}
	}
	t.layOut()
	return t
}

// run makes the trip on a stream that has room for it.
func (t *trip) run(s *stream) error {
	if err := s.Err(); err != nil {
		return err
	}
	if err := t.pack(s.pinned); err != nil {
		return err
	}
	if s.serial == 0 { // The kernels leave the tally ready for the next search, so only the first has to clear it.
		s.fill(t.tally.at(s.scratch), 0, C.sizeof_Tally/4)
	}
	flag := &t.flag.in(s.pinned)[0]
	atomic.StoreUint32(flag, 0)
	s.serial = s.serial%math.MaxUint32 + 1 // It skips 0 when it wraps around.

	arguments := t.arguments(s)
	t.sendAndRank(s, arguments)
	if t.seeds > 0 {
		t.runPass(s, arguments, C.SEED_PASS)
	}
	t.runPass(s, arguments, C.FULL_PASS)
	patience := singlePatience
	if s.isBulk {
		patience = bulkPatience
	}
	if err := s.await(flag, patience); err != nil {
		return err
	}
	return t.unpack(s.pinned)
}

// pack writes the filter, the searches and their queries.
func (t *trip) pack(pinned []byte) error {
	width := t.backend.model.Width
	searches := t.searches.in(pinned)
	copy(t.mask.in(pinned), t.batch.Mask.Words())
	return t.batch.Send(t.lookups, func(i int, q *lists.Query) {
		l := &t.lookups[i]
		searches[i] = C.Search{
			from:         C.u64(l.From),
			limit:        C.u64(l.Limit),
			probes:       C.u32(l.Probes),
			length:       C.float(q.Length),
			first_ranked: C.u32(t.firstRanked[i]),
		}
		copy(t.queries.in(pinned)[i*width:], q.Vector)
		if t.backend.model.HasProductCodes() {
			copy(t.rotated.in(pinned)[i*width:], q.Rotated)
		}
	})
}

func (t *trip) arguments(s *stream) *C.SearchArguments {
	device, host := s.scratch, s.pinnedAddress()
	a := &C.SearchArguments{
		model: t.backend.onDevice,

		tally:      t.tally.at(device),
		searches:   t.searches.at(device),
		queries:    t.queries.at(device),
		turned:     t.rotated.at(device),
		list_keys:  t.listKeys.at(device),
		audiences:  t.audiences.at(device),
		members:    t.members.at(device),
		tasks:      t.tasks.at(device),
		candidates: t.candidates.at(device),
		spare:      t.spare.at(device),

		sent:    t.searches.at(host),
		replies: t.replies.at(host),
		results: t.results.at(host),
		flag:    t.flag.at(host),

		count:     C.u32(len(t.lookups)),
		directory: C.u32(t.batch.Directory),
		slots:     C.u32(t.batch.Store.Count),
		keep:      C.u32(t.lookups[0].Size),
		serial:    C.u32(s.serial),
		seeds:     C.u32(t.seeds),
		sigmas:    C.float(t.batch.Sigmas),

		task_room:      C.u32(t.taskRoom),
		candidate_room: C.u32(t.candidateRoom),
		spare_room:     C.u32(t.spareRoom),
		task_entries:   C.u32(t.taskEntries),
		task_members:   C.u32(t.taskMembers),
	}
	if t.ranked.count > 0 {
		a.ranked = t.ranked.at(host)
	}
	if t.mask.count > 0 {
		a.mask = t.mask.at(device)
	}
	return a
}

func (t *trip) launch(s *stream, k kernel, blocks int, a *C.SearchArguments) {
	launch(s, k, min(blocks, blocksPerMultiprocessor*s.multiprocessors), a)
}

// sendAndRank sends the queries, and has the device make the tasks for their lists.
func (t *trip) sendAndRank(s *stream, a *C.SearchArguments) {
	count := len(t.lookups)
	allLists := t.backend.model.ListCount + 1 // with that of the outliers
	unsent := t.searches.offset
	searchBytes := t.mask.offset - t.searches.offset
	if count == 1 && searchBytes <= mostReadInPlace {
		a.sent_bytes = C.u32(searchBytes)
		unsent = t.mask.offset
	}
	s.send(s.scratch+address(unsent), s.pinned[unsent:t.sentEnd])
	if count == 1 {
		t.launch(s, rankOneKernel, partsOf(allLists, C.THREADS), a)
		return
	}
	warps := partsOf(count, C.BUNDLE) * partsOf(allLists, C.LANES)
	t.launch(s, scoreCentroidsKernel, partsOf(warps, C.WARPS), a)
	t.launch(s, chooseListsKernel, count, a)
	t.launch(s, dealTasksKernel, partsOf(allLists, C.THREADS), a)
}

// runPass queues the scan of a pass's tasks, and the choice of the least keys among its candidates.
func (t *trip) runPass(s *stream, a *C.SearchArguments, pass C.u32) {
	kernel := scanFlatKernel
	if t.backend.model.HasProductCodes() {
		kernel = scanProductKernel
	}
	a.pass = pass
	t.launch(s, kernel, t.expectedTasks+t.expectedTasks/2, a)
	t.launch(s, settleKernel, len(t.lookups), a)
}

// unpack gives the replies to the batch, unless the tasks did not fit.
func (t *trip) unpack(pinned []byte) error {
	replies := t.replies.in(pinned)
	pageSize := t.lookups[0].Size
	if tasks := int(replies[0].tasks); tasks > t.taskRoom {
		t.expectedTasks = tasks
		t.taskRoom = tasks + tasks/8
		return errMoreTasks
	}
	for i := range replies {
		if int(replies[i].candidates) > t.batch.Store.Count {
			return deviceError("the lists on the device hold more entries than the index has vectors")
		}
	}
	return t.batch.Receive(t.lookups, func(i int) lists.Reply {
		return lists.Reply{
			Keys:    t.results.in(pinned)[i*pageSize:][:replies[i].results],
			Through: lists.Key(replies[i].through),
			Lacking: int(replies[i].candidates) > t.candidateRoom,
			Ranked:  t.ranked.in(pinned)[t.firstRanked[i]:t.firstRanked[i+1]],
			Next:    lists.Key(replies[i].next),
		}
	})
}
