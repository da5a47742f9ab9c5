package cuda

// #include "kernels/arguments.h"
import "C"

import (
	"math"

	"annpar/core/ivfindex/lists"
	"annpar/core/store"
	"annpar/core/tuning"
)

var (
	// Up to so many entries in all, making each a candidate is quicker than a seed pass.
	mostUnseeded = tuning.Int("MOST_UNSEEDED", 40_000)
	// A single search has its stream's scratch to itself, and so at least this much room.
	singleCandidates = 2*mostUnseeded + 8192
	// A task has at most so many steps, and fewer if each multiprocessor would not get this many tasks.
	mostTaskSteps          = tuning.Int("MOST_TASK_STEPS", 8)
	tasksPerMultiprocessor = tuning.Int("TASKS_PER_MULTIPROCESSOR", 8)
)

const (
	// With a limit, a search has room for so many candidates, and so many more for each key of its page.
	limitedCandidates, candidatesPerKey = 1280, 10
	spareTasks                          = 1024
)

// A shape is the sizes of a trip. They are guesses from the usual length of a list, and change no result.
type shape struct {
	seeds                    int // lists
	taskEntries, taskMembers int
	expectedTasks            int
	// These are the rooms of C.SearchArguments.
	taskRoom, candidateRoom, spareRoom int
}

func (b *backend) shapeOf(batch *lists.Batch, lookups []lists.Lookup) (s shape) {
	mostProbes, allProbes, needsLimit := 0, 0, false
	for i := range lookups {
		mostProbes = max(mostProbes, lookups[i].Probes)
		allProbes += lookups[i].Probes + 1 // the strays may be one more
		needsLimit = needsLimit || lookups[i].Limit == lists.LastKey(store.Unbounded)
	}
	page, vectors := lookups[0].Page, batch.Store
	allowedShare := float64(vectors.Matching(batch.Mask)) / float64(vectors.Live)
	allowedInList := max(allowedShare*batch.ListLength, 0.01)

	s.candidateRoom = limitedCandidates + candidatesPerKey*page.Size
	switch {
	case !needsLimit:
	case float64(allProbes)*allowedInList <= float64(mostUnseeded):
		s.candidateRoom += int(2 * float64(mostProbes) * allowedInList)
	default:
		// The seeds should be at least two lists, and fill about half of the room.
		s.candidateRoom = max(s.candidateRoom, min(int(4*allowedInList), mostUnseeded))
		seeds := int(float64(s.candidateRoom) / 2 / allowedInList)
		s.seeds = min(max(seeds, 1), mostProbes)
	}
	if len(lookups) == 1 {
		s.candidateRoom = max(s.candidateRoom, singleCandidates)
	}
	s.candidateRoom = min(max(s.candidateRoom, page.Candidates), vectors.Count)
	s.spareRoom = max(s.candidateRoom, b.model.ListCount)
	b.shapeTasks(&s, allProbes, batch.ListLength)
	return s
}

func (b *backend) shapeTasks(s *shape, allProbes int, listLength float64) {
	queryBytes := int(b.onDevice.pieces) * C.PIECE_COLUMNS
	s.taskMembers = min(max(C.LEVEL_BYTES/queryBytes, 1), C.TILE)
	// Each list has one tile of queries that is not full.
	tiles := float64(min(allProbes, allProbes/s.taskMembers+b.model.ListCount))

	allSteps := tiles * listLength / C.STEP_ENTRIES
	steps := int(allSteps) / (tasksPerMultiprocessor * b.multiprocessors)
	s.taskEntries = C.STEP_ENTRIES * min(max(steps, 1), mostTaskSteps)
	tasksPerTile := math.Ceil(0.5 + listLength/float64(s.taskEntries))
	s.expectedTasks = int(tiles * tasksPerTile)
	s.taskRoom = 3*s.expectedTasks + spareTasks
}

// A layout says where the arrays of C.SearchArguments lie.
type layout struct {
	onDevice, inPinned plan

	// These begin both kinds of memory alike, so that one copy takes all from searches on.
	tally           part[C.Tally]
	flag            part[uint32]
	searches        part[C.Search]
	queries, turned part[float32]
	mask            part[uint64]
	sentEnd         int

	listKeys, candidates, spare part[lists.Key]
	audiences                   part[C.Audience]
	members                     part[uint32]
	tasks                       part[C.Task]

	replies         part[C.Reply]
	ranked, results part[lists.Key]
}

func (l *layout) room() room { return room{l.onDevice.bytes, l.inPinned.bytes} }

func (t *trip) layOut() {
	m, count, l := t.lists.model, len(t.lookups), &t.layout
	*l = layout{}
	p := &l.onDevice
	l.tally = planned[C.Tally](p, 1)
	l.flag = planned[uint32](p, 1)
	l.searches = planned[C.Search](p, count)
	l.queries = planned[float32](p, count*m.Width)
	l.turned = l.queries
	if t.lists.isProduct() {
		l.turned = planned[float32](p, count*m.Width)
	}
	l.mask = planned[uint64](p, len(t.batch.Mask.Words()))
	l.sentEnd, l.inPinned = p.bytes, *p

	l.listKeys = planned[lists.Key](p, count*(m.ListCount+1))
	l.candidates = planned[lists.Key](p, count*t.candidateRoom)
	l.spare = planned[lists.Key](p, count*t.spareRoom)
	l.audiences = planned[C.Audience](p, m.ListCount+1)
	l.members = planned[uint32](p, count*(m.ListCount+1))
	l.tasks = planned[C.Task](p, C.PASSES*t.taskRoom)

	p = &l.inPinned
	l.replies = planned[C.Reply](p, count)
	l.ranked = planned[lists.Key](p, t.firstRanked[count])
	l.results = planned[lists.Key](p, count*t.lookups[0].Size)
}
