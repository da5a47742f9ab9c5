package walk

import (
	"slices"
	"testing"
)

func TestOwnersGetEvenSharesOfARunOfSlots(t *testing.T) {
	for owners := 2; owners <= MaxWorkers; owners++ {
		counts := make([]int, owners)
		for slot := uint32(0); slot < 6400; slot += 2 {
			counts[ownerOf(slot, owners)]++
		}
		if slices.Max(counts) > slices.Min(counts)+8 {
			t.Errorf("%d owners have %v slots", owners, counts)
		}
	}
}

func TestLinksThatOverflowAMailboxArriveInLaterRounds(t *testing.T) {
	for _, owners := range []int{2, 3, MaxWorkers} {
		testOverflow(t, owners)
	}
}

func testOverflow(t *testing.T, owners int) {
	var shared sharedState
	defer shared.release()
	x := &shared.exchange
	if err := x.open(owners); err != nil {
		t.Fatal(err)
	}
	if err := x.resize(10); err != nil {
		t.Fatal(err)
	}
	w := worker{shared: &shared, index: 1}
	for slot := range uint32(1000) {
		w.gathered = append(w.gathered, slot)
	}
	var arrived []uint32
	for w.mailed < len(w.gathered) {
		w.fillMailboxes()
		w.round++
		for to := range owners {
			mail := x.mail(w.round, w.index, to)
			if slices.ContainsFunc(mail, func(slot uint32) bool { return ownerOf(slot, owners) != to }) {
				t.Fatalf("owner %d was sent %v", to, mail)
			}
			arrived = append(arrived, mail...)
		}
	}
	slices.Sort(arrived)
	if w.round < 2 || !slices.Equal(arrived, w.gathered) {
		t.Errorf("after %d rounds these have arrived: %v", w.round, arrived)
	}
}
