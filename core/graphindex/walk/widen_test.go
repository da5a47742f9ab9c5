package walk_test

import (
	"math"
	"slices"
	"testing"

	"annpar/core/graphindex/walk"
	"annpar/core/vectors"
)

// widening starts each walk with a beam of k, and widens it through some beams.
func widening(t *testing.T, s *walk.Searcher, beams ...int) searchFunc {
	return func(r *walk.Request) (vectors.Answer, error) {
		defer s.Dismiss()
		r.Ef = k
		r.MayWiden = true
		_, err := s.Walk(r)
		last := s.Evidence()
		for _, beam := range beams {
			if err != nil {
				return vectors.Answer{}, err
			}
			err = s.Widen(beam, r.Workers)
			evidence := s.Evidence()
			if evidence.Rows <= last.Rows || evidence.Expanded < beam*3/4 || !(evidence.Margin > 0) {
				t.Errorf("a beam of %d took the walk from %+v to %+v", beam, last, evidence)
			}
			last = evidence
		}
		return s.Conclude(), err
	}
}

func TestAWidenedWalkIsAsGoodAsAWideOne(t *testing.T) {
	short, wide := recallAlone(t, k), recallAlone(t, ef)
	if short > wide-0.01 {
		t.Fatalf("a short walk has recall %.4f, so it cannot show a gain", short)
	}
	eachForm(t, func(t *testing.T, form func(searchFunc) searchFunc) {
		var s walk.Searcher
		defer s.Release()
		for name, s := range map[string]*walk.Searcher{"threads": &s, "lockstep": lockstep(t, nil).Ready()} {
			for _, workers := range []int{1, 2, 13} {
				if got := recall(t, workers, k, form(widening(t, s, 4*k, 2*ef))); got < wide-0.002 {
					t.Errorf("%s: %d workers have recall %.4f; a wide walk has %.4f", name, workers, got, wide)
				}
			}
		}
	})
}

func TestWideningScoresNoRowTwice(t *testing.T) {
	var s walk.Searcher
	defer s.Release()
	if _, err := widening(t, &s, 4*k, rows/2, rows)(request(sharedFixture().queries[0], 1, k)); err != nil {
		t.Fatal(err)
	}
	if scored := s.Evidence().Rows; scored != rows {
		t.Errorf("a walk past all %d rows has scored %d", rows, scored)
	}
}

// Each list has the workers of a first walk, and of two wider ones. Twice as many workers are dealt the walk again.
func TestWorkersWidenAWalkPastEveryRow(t *testing.T) {
	f := sharedFixture()
	for _, workers := range [][]int{{16, 16, 16}, {1, 5, 5}, {2, 3, 32}, {8, 1, 1}} {
		l := lockstep(t, nil)
		s := l.Ready()
		r := request(f.queries[0], workers[0], k)
		r.MayWiden = true
		if _, err := s.Walk(r); err != nil {
			t.Fatal(err)
		}
		for i, beam := range []int{ef, rows} {
			if err := s.Widen(beam, workers[i+1]); err != nil {
				t.Fatal(err)
			}
		}
		scored, twice := s.Evidence().Rows, l.ScoredTwice(slices.Max(workers))
		if found := idsOf(s.Conclude().Hits); scored != rows || twice > 0 || !slices.Equal(found, f.truth[0][:k]) {
			t.Errorf("%v workers scored %d rows, %d of them twice, and found %v", workers, scored, twice, found)
		}
	}
}

// A walk widens by its confidence, so workers who misjudged that would lose recall or time.
func TestWorkersWeighAWalkAsOneDoes(t *testing.T) {
	confidence := func(workers, k int) float64 {
		s := lockstep(t, nil).Ready()
		logSum := 0.0
		for _, query := range sharedFixture().queries {
			r := request(query, workers, ef)
			r.K, r.Depth = k, k
			r.MayWiden = true
			if _, err := s.Walk(r); err != nil {
				t.Fatal(err)
			}
			logSum += math.Log(s.Evidence().Confidence)
		}
		return math.Exp(logSum / float64(len(sharedFixture().queries)))
	}
	for _, k := range []int{1, 10, k} {
		alone := confidence(1, k)
		// Many workers on a short walk find good rows later, which makes them less sure.
		for workers, least := range map[int]float64{2: 0.7, 7: 0.7, 32: 0.4} {
			if ratio := confidence(workers, k) / alone; !(ratio > least && ratio < 1.3) {
				t.Errorf("k=%d: %d workers have %.2f times the confidence of one", k, workers, ratio)
			}
		}
	}
}
