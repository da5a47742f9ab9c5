package cuda

// #include "kernels/arguments.h"
import "C"

import (
	"math"

	"annpar/core/ivfindex/lists"
	"annpar/core/store"
	"annpar/core/tuning"
)

// The scan of a trip is split into tasks: some entries of one list, for a tile of the searches that probe it.
// Each entry within a search's limit becomes a candidate. A search that has no limit yet would have too many,
// so a seed pass over its nearest few lists finds one first.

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
	// A pass has room for so many times the expected tasks, and so many more.
	taskRoomFactor, spareTasks = 3, 1024
)

// A shape is the sizes of a trip. They are guesses from the usual length of a list, and change no result.
type shape struct {
	seeds         int // the lists of each search in the seed pass, or 0 if there is none
	taskEntries   int // the most entries in a task
	taskMembers   int // the most searches in a task
	expectedTasks int
	// These are the rooms of C.SearchArguments.
	taskRoom, candidateRoom, spareRoom int
}

// A load is what some lookups ask for together.
type load struct {
	mostProbes int  // of one lookup
	allProbes  int  // of all, with one for the outliers of each
	lacksLimit bool // whether any has no limit yet
}

func loadOf(lookups []lists.Lookup) (total load) {
	noLimit := lists.LastKey(store.Unbounded)
	for i := range lookups {
		total.mostProbes = max(total.mostProbes, lookups[i].Probes)
		total.allProbes += lookups[i].Probes + 1
		if lookups[i].Limit == noLimit {
			total.lacksLimit = true
		}
	}
	return total
}

func (b *backend) shapeOf(batch *lists.Batch, lookups []lists.Lookup) shape {
	total := loadOf(lookups)
	page := lookups[0].Page
	s := shape{candidateRoom: limitedCandidates + candidatesPerKey*page.Size}
	if total.lacksLimit {
		s.allowForNoLimit(total, allowedInList(batch))
	}
	if len(lookups) == 1 {
		s.candidateRoom = max(s.candidateRoom, singleCandidates)
	}
	s.candidateRoom = min(max(s.candidateRoom, page.Candidates), batch.Store.Count)
	s.spareRoom = max(s.candidateRoom, b.model.ListCount)
	b.shapeTasks(&s, total.allProbes, batch.ListLength)
	return s
}

// allowedInList is how many entries of a usual list the filter allows. It is never 0.
func allowedInList(batch *lists.Batch) float64 {
	const fewest = 0.01
	share := float64(batch.Store.Matching(batch.Mask)) / float64(batch.Store.Live)
	return max(share*batch.ListLength, fewest)
}

// allowForNoLimit makes room for every probed entry if those are few, and else plans a seed pass.
func (s *shape) allowForNoLimit(total load, allowedInList float64) {
	if float64(total.allProbes)*allowedInList <= float64(mostUnseeded) {
		s.candidateRoom += int(2 * float64(total.mostProbes) * allowedInList)
		return
	}
	// The seeds should be at least two lists, and fill about half of the room.
	s.candidateRoom = max(s.candidateRoom, min(int(4*allowedInList), mostUnseeded))
	seeds := int(float64(s.candidateRoom) / 2 / allowedInList)
	s.seeds = min(max(seeds, 1), total.mostProbes)
}

// shapeTasks sets the size of a task, and the room for all.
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
	s.taskRoom = taskRoomFactor*s.expectedTasks + spareTasks
}
