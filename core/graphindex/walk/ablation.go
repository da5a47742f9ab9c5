package walk

import "annpar/core/simd"

// An Ablation switches techniques off, so that a benchmark can show what each is worth.
// It has no effect without the build tag "trials".
type Ablation uint8

const (
	// OnePass scores and admits each unvisited link as it is met.
	OnePass Ablation = 1 << iota
	// Unbatched loads the query anew for each row.
	Unbatched
	// OnePath expands one candidate in each step of a worker.
	OnePath
	// FixedBeam expands the best Ef candidates, however easy or hard the query.
	FixedBeam
	// Unstaged deals to all merging workers from the start.
	Unstaged
	// Unchecked workers merge only once all have run out of work.
	Unchecked
)

func (a Ablation) has(other Ablation) bool { return obeysAblations && a&other != 0 }

// scoreInOnePass is scoreLists under OnePass.
func (w *Walker) scoreInOnePass(links []uint32, width int, lists []uint32) int {
	position := w.queue.Capacity
	for _, list := range lists {
		row := links[int(list)*width:][:width]
		for i, slot := range row {
			if slot >= w.visited.Limit {
				continue
			}
			if i+1 < width && row[i+1] < w.visited.Limit { // as much warning as one pass can give
				simd.PrefetchBytes(w.target.Table.Row(row[i+1]), simd.LineBytes)
			}
			fresh := w.skip(slot)
			if len(fresh) > 0 {
				position = min(position, w.admit(fresh))
			}
		}
	}
	return position
}

// scoreRowByRow is Scorer.Score under Unbatched.
func (w *Walker) scoreRowByRow(slots []uint32, scores []float32) {
	for _, slot := range slots {
		simd.PrefetchBytes(w.target.Table.Row(slot), w.target.Table.Stride())
	}
	for i := range slots {
		w.target.ScoreCached(slots[i:i+1], scores[i:])
	}
}
