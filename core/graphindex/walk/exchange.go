package walk

import (
	"math/bits"
	"sync/atomic"
	"unsafe"

	"annpar/core/arena"
	"annpar/core/parallel"
	"annpar/core/simd"
)

// Workers talk in rounds. In each, a worker fills a mailbox for every other and then posts one notice.
// A cache line has one writer and is written once in a round, so a round costs about two cache misses
// that cannot overlap, however many workers there are.

// roundsKept is how many rounds have memory of their own: the last, which some may still be reading, this one and the next.
const roundsKept = 3

// lineSlots is how many slots a cache line holds.
const lineSlots = simd.LineBytes / 4

// roundsPerQuery is more than any query takes.
const roundsPerQuery = 1 << 32

// noticeBytes is the size of a notice's fields.
const noticeBytes = 8 + 4*cutoffCount + 4 + 1

// A notice is what a worker tells all others in a round.
type notice struct {
	round  atomic.Uint64 // stored last
	scores cutoffScores
	lines  int32 // about how many cache lines of each of its mailboxes are filled
	busy   bool  // whether it has expanded any candidates, or had mail left to send
	_      [2*simd.LineBytes - noticeBytes]byte
}

// An exchange is the notices and mailboxes of some workers.
type exchange struct {
	workers int
	// A mailbox has this many words: their number, and then slots.
	boxWords int
	// Rounds go on counting from one query to the next, so that no notice has to be cleared.
	firstRound uint64
	notices    arena.Array[notice]
	boxes      arena.Array[uint32]
}

func (x *exchange) release() {
	x.notices.Release()
	x.boxes.Release()
}

// open readies the exchange for a new query.
func (x *exchange) open(workers int) error {
	x.workers = workers
	x.firstRound += roundsPerQuery
	return x.notices.Reserve(roundsKept * MaxWorkers)
}

// resize makes room for some slots in each mailbox. No worker may be in a round.
func (x *exchange) resize(slots int) error {
	lines := slots/lineSlots + 1
	x.boxWords = (lines | 1) * lineSlots // an odd number of lines spreads the mailboxes over the cache
	return x.boxes.Reserve(roundsKept * x.workers * x.workers * x.boxWords)
}

// noticesOf has each worker's notice for a round.
func (x *exchange) noticesOf(round uint64) []notice {
	return x.notices.Items[round%roundsKept*MaxWorkers:][:x.workers]
}

// outboxes are a worker's mailboxes for all workers in a round, one after the other.
func (x *exchange) outboxes(round uint64, from int) []uint32 {
	size := x.workers * x.boxWords
	index := from*roundsKept + int(round%roundsKept)
	return x.boxes.Items[index*size:][:size]
}

// mail is what one worker has sent another in a round.
func (x *exchange) mail(round uint64, from, to int) []uint32 {
	box := x.outboxes(round, from)[to*x.boxWords:]
	return box[1 : 1+box[0]]
}

// claimOutboxes starts to take the first lines of a worker's mailboxes back from the caches of their last readers.
func (x *exchange) claimOutboxes(round uint64, from, lines int) {
	boxes := x.outboxes(round, from)
	words := min(lines*lineSlots, x.boxWords)
	for start := 0; start < len(boxes); start += x.boxWords {
		for word := 0; word < words; word += lineSlots {
			parallel.PrefetchForWrite(unsafe.Pointer(&boxes[start+word]))
		}
	}
}

// post begins the worker's next round by publishing its notice, and with that its mail.
func (w *worker) post(busy bool, lines int, scores cutoffScores) {
	w.round++
	n := &w.shared.exchange.noticesOf(w.round)[w.index]
	n.busy = busy
	n.lines = int32(lines)
	n.scores = scores
	n.round.Store(w.round)
	w.note(Posted)
}

// collect waits for all notices of the round, and starts to load the mail.
// It returns nil if the walk is given up first.
func (w *worker) collect() []notice {
	w.endTurn()
	x := &w.shared.exchange
	notices := x.noticesOf(w.round)
	missing := uint64(1)<<len(notices) - 1 // a bit for each worker
	complete := w.await(func() bool {
		for rest := missing; rest != 0; rest &= rest - 1 {
			from := bits.TrailingZeros64(rest)
			if notices[from].round.Load() != w.round {
				continue
			}
			missing &^= 1 << from
			if lines := int(notices[from].lines); lines > 0 {
				box := x.outboxes(w.round, from)[w.index*x.boxWords:]
				simd.PrefetchBytes(simd.Address(box), lines*simd.LineBytes)
			}
		}
		return missing == 0
	})
	if !complete {
		return nil
	}
	w.note(Collected)
	return notices
}

// compare is a round without mail, in which the workers show each other some scores.
func (w *worker) compare(scores cutoffScores) []notice {
	w.post(false, 0, scores)
	return w.collect()
}

// meanScores are the means over some notices.
func meanScores(notices []notice) (means cutoffScores) {
	var sums [cutoffCount]float64
	for i := range notices {
		for c, score := range &notices[i].scores {
			sums[c] += float64(score)
		}
	}
	for c, sum := range sums {
		means[c] = float32(sum / float64(len(notices)))
	}
	return means
}
