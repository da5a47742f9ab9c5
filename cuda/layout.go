package cuda

// #include "kernels/arguments.h"
import "C"

import "annpar/core/ivfindex/lists"

// A layout says where a trip's arrays lie in the memory of a stream. C.SearchArguments says what each holds.
type layout struct {
	onDevice, inPinned plan

	// These begin both kinds of memory alike, so that one copy sends everything from searches up to sentEnd.
	tally            part[C.Tally]
	flag             part[uint32]
	searches         part[C.Search]
	queries, rotated part[float32]
	mask             part[uint64]
	sentEnd          int

	// These are the kernels' working memory, on the device.
	listKeys, candidates, spare part[lists.Key]
	audiences                   part[C.Audience]
	members                     part[uint32]
	tasks                       part[C.Task]

	// These are the answers, which the kernels write straight to pinned memory.
	replies         part[C.Reply]
	ranked, results part[lists.Key]
}

func (l *layout) room() room { return room{l.onDevice.bytes, l.inPinned.bytes} }

// layOut makes the trip's layout from its shape.
func (t *trip) layOut() {
	m := t.backend.model
	count := len(t.lookups)
	allLists := m.ListCount + 1 // with that of the outliers
	var l layout

	var sent plan
	l.tally = planned[C.Tally](&sent, 1)
	l.flag = planned[uint32](&sent, 1)
	l.searches = planned[C.Search](&sent, count)
	l.queries = planned[float32](&sent, count*m.Width)
	l.rotated = l.queries
	if m.HasProductCodes() {
		l.rotated = planned[float32](&sent, count*m.Width)
	}
	l.mask = planned[uint64](&sent, len(t.batch.Mask.Words()))
	l.sentEnd = sent.bytes

	l.onDevice = sent
	l.listKeys = planned[lists.Key](&l.onDevice, count*allLists)
	l.candidates = planned[lists.Key](&l.onDevice, count*t.candidateRoom)
	l.spare = planned[lists.Key](&l.onDevice, count*t.spareRoom)
	l.audiences = planned[C.Audience](&l.onDevice, allLists)
	l.members = planned[uint32](&l.onDevice, count*allLists)
	l.tasks = planned[C.Task](&l.onDevice, C.PASSES*t.taskRoom)

	l.inPinned = sent
	l.replies = planned[C.Reply](&l.inPinned, count)
	l.ranked = planned[lists.Key](&l.inPinned, t.firstRanked[count])
	l.results = planned[lists.Key](&l.inPinned, count*t.lookups[0].Size)
	t.layout = l
}
