package parallel

import (
	"testing"
	"time"
)

// Queries of a millisecond run for ten seconds on a made-up clock, beside processes that keep some cores busy.
// A query that takes one of those cores is lost.
func TestHelpersFindTheFreeCoresAndLoseLittle(t *testing.T) {
	const cpus, query, span = 16, time.Millisecond, 10 * time.Second
	for _, busy := range []int{1, 3, 8, 15} {
		var s *shortage
		lost, used := 0, 0
		for now := time.Duration(0); now < span; now += query {
			if avoided := s.coresAt(now); avoided < busy {
				s = s.after(now, query, cpus)
				lost++
			} else {
				used += max(cpus-avoided, 1)
			}
		}
		queries := int(span / query)
		if lost > queries/20 || used < queries*(cpus-busy)/2 {
			t.Errorf("with %d busy cores, %d queries were lost and the mean one had %d cores", busy, lost, used/queries)
		}
		if left := s.coresAt(span + time.Second/2); left > 0 {
			t.Errorf("%d cores are still avoided half a second after the others have gone", left)
		}
	}
}

func TestALoneLossCostsOneCoreBriefly(t *testing.T) {
	const lost = 3 * time.Millisecond
	var s *shortage
	for now := time.Second; now < 5*time.Second; now += time.Second {
		s = s.after(now, lost, 16)
		s = s.after(now+lost, lost, 16) // another thread has met the same task
		if during, later := s.coresAt(now+lost), s.coresAt(now+4*lost); during != 1 || later != 0 {
			t.Errorf("%d cores are left alone at first, and %d soon after", during, later)
		}
	}
}
