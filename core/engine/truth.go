package engine

import (
	"errors"

	"annpar/core/arena"
	"annpar/core/effort"
	"annpar/core/parallel"
	"annpar/core/store"
	"annpar/core/vectors"
)

// A few copies of a stored vector are an accident, which a new query will not have. More are what its queries are like.
const fewCopies = 16

// An Example is a sample with its true neighbours.
type Example struct {
	// The Request has the prepared query. Its Precision is Values if a scan has found the codes too coarse for it.
	Request vectors.Request
	// Barred are the slots of the sample and its few copies, whose links would lead a walk straight to the answer.
	Barred []uint32
	Truth  []store.Hit // sorted, and without those
}

// TrueScores are those of the Truth.
func (e *Example) TrueScores() (scores []float32) {
	for _, hit := range e.Truth {
		scores = append(scores, hit.Score)
	}
	return scores
}

// A Judge is given one example after another, on several threads at once. An example lasts until it returns.
type Judge func(*Example) error

// HitsForTruth is how many hits it takes to have k true neighbours left, once the barred ones are taken out.
func HitsForTruth(k int) int { return k + 1 + fewCopies }

// WithTruth finds the k true neighbours of some samples, and judges each.
func (s *Sampler) WithTruth(samples []Sample, k int, judge Judge) error {
	if s.FindTruth != nil {
		err := s.FindTruth(samples, k, judge)
		if !errors.Is(err, arena.ErrNoMemory) {
			return err
		}
	}
	return s.Txn.Budget.For(len(samples), vectors.ScanGroup, func(_, start, end int) error {
		return s.scanForTruth(samples[start:end], k, judge)
	})
}

// scanForTruth is WithTruth for the samples of one scan.
func (s *Sampler) scanForTruth(samples []Sample, k int, judge Judge) error {
	b, progress := s.Txn.Base, s.Txn.Budget.Progress
	scratch := scanPool.Take()
	defer scanPool.GiveBack(scratch, 0)
	memory, width := &scratch.Memory, b.Width()
	if err := memory.queries.Reserve(len(samples) * width); err != nil {
		return err
	}
	requests := make([]vectors.Request, len(samples))
	for i, sample := range samples {
		query := memory.queries.Items[i*width:][:width]
		if err := b.Metric.PrepareQuery(query, sample.Vector); err != nil {
			return err
		}
		requests[i] = vectors.Request{View: &b.View, Query: query, K: HitsForTruth(k), Bound: store.Unbounded, Progress: progress}
	}
	return memory.scan(requests, parallel.Budget{Threads: 1, Progress: progress}, func(i int, hits []store.Hit) error {
		if err := progress.Err(); err != nil {
			return err
		}
		if err := judge(s.NewExample(samples[i], requests[i], hits, k)); err != nil {
			return err
		}
		return progress.Err()
	})
}

// NewExample takes the HitsForTruth(k) nearest vectors to a sample.
func (s *Sampler) NewExample(sample Sample, request vectors.Request, hits []store.Hit, k int) *Example {
	barred, truth := s.withoutOwn(sample, hits)
	return &Example{Request: request, Barred: barred, Truth: truth[:k]}
}

// withoutOwn takes a sample and its few copies out of its hits. It returns their slots, and the other hits.
func (s *Sampler) withoutOwn(sample Sample, hits []store.Hit) (own []uint32, others []store.Hit) {
	if len(sample.Own) == 0 {
		return nil, hits
	}
	b := s.Txn.Base
	own = []uint32{sample.Own[0]}
	for _, hit := range hits {
		slot, _ := b.Find(hit.ID)
		isCopy := slot != s.Entry && b.AreIdentical(slot, own[0])
		if !isCopy {
			others = append(others, hit)
		} else if slot != own[0] {
			own = append(own, slot)
		}
	}
	if len(own) > 1+fewCopies {
		return nil, hits
	}
	// Among ties, as of one-hot rows, any neighbours will do, and only the sample itself is hard to find.
	if others[0].Score == others[effort.UsualK-1].Score {
		return nil, hits
	}
	return own, others
}
