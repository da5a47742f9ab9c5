package walk

import (
	"math"
	"slices"

	"annpar/core/store"
	"annpar/core/vectors"
)

// The Evidence of a walk counts its candidates between some landmarks, such as the nearest result. In a shared walk
// each worker sees only its own candidates. So the workers first agree on the landmarks, and then add up their counts.

// These are the places of a worker's landmarks in a notice.
const (
	shownNearest = iota
	shownJudged
	shownBest
)

// weighOwnPart puts the worker's part of the walk's evidence in its report.
func (w *worker) weighOwnPart() error {
	p := &w.shared.plan
	candidates := w.Candidates()
	expanded := candidates[:vectors.UpTo(candidates, w.bound.Score())]
	at := &w.landmarks
	*at = landmarks{}
	shown := cutoffScores{shownNearest: store.Unbounded}
	if len(expanded) > 0 {
		*at = p.landmarksIn(candidates, len(expanded), w.shared.ownRank(p.K, w.index))
		shown = cutoffScores{shownNearest: at.nearest.Score(), shownJudged: at.judged.Score(), shownBest: at.best}
	}
	notices := w.compare(shown)
	if notices == nil {
		return errAbandoned
	}
	at.agree(notices, p.K)
	at.frontier = min(w.bound.Score(), math.MaxFloat32)

	r := &w.workerSlot.report
	r.evidence.count(expanded, w.scored(), at)
	r.evidence.Rows = len(w.trail)
	r.last = at.last
	return nil
}

// agree moves a worker's landmarks to about where those of the merged queue lie, of which k are wanted.
func (at *landmarks) agree(notices []notice, k int) {
	var buffer [MaxWorkers]float32
	var judgedSum, bestSum float64
	nearest := buffer[:0]
	for i := range notices {
		shown := &notices[i].scores
		if shown[shownNearest] < store.Unbounded {
			nearest = append(nearest, shown[shownNearest])
			judgedSum += float64(shown[shownJudged])
			bestSum += float64(shown[shownBest])
		}
	}
	if len(nearest) == 0 {
		return
	}
	slices.Sort(nearest)
	judged := float32(judgedSum / float64(len(nearest)))
	if k <= len(nearest) { // most workers have no result at all
		judged = min(judged, nearest[k-1])
	}
	at.nearest = vectors.NewCandidate(0, nearest[0])
	at.before = math.Nextafter32(nearest[0], -store.Unbounded)
	at.judged = vectors.NewCandidate(at.judged.Slot(), judged)
	at.best = max(float32(bestSum/float64(len(nearest))), nearest[0])
}

// sharedEvidence is that of all workers. The leader calls it.
func (w *worker) sharedEvidence() Evidence {
	r := &w.workerSlot.report
	e := r.evidence
	if e.Expanded > 0 {
		at := w.landmarks
		if at.last == 0 { // The leader has expanded nothing, so another's vector has to stand for the judged one.
			at.judged = vectors.NewCandidate(r.last.Slot(), at.judged.Score())
		}
		at.last = r.last
		at.frontier = r.last.Score()
		e.measureMargin(&w.shared.plan, &at)
	}
	return e
}
