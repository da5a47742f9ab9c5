package lists

import (
	"cmp"
	"slices"

	"annpar/core/arena"
	"annpar/core/parallel"
	"annpar/core/simd"
	"annpar/core/store"
)

// Vectors that arrive in order of time or topic crowd into a few lists, again and again.
// A partial training gives new centroids to those lists, and keeps the others and the coder.

const (
	// A list is long if it has this many times the mean length.
	longFactor = 2
	// New lists may have this many times the mean length, which spares most of the short ones.
	crampedFactor = 1.25
	// The coder and the Reach from a sample of this size last. After a smaller one, growth still calls for a full training.
	lastingSample = 8 * reachSamples
)

// A Partial is the plan of a partial training.
type Partial struct {
	// Fresh is the number of centroids to train.
	Fresh int

	old      Lists  // a copy, since the draft's are replaced meanwhile
	replaced []bool // by list; the outliers always are
	left     []loss // by list, the vectors that go over to fresh centroids
}

// PlanPartial plans for so many lists in all. It reports false if drifted lists need a full training.
func (l *Lists) PlanPartial(live, lists int) (Partial, bool) {
	p := Partial{Fresh: lists - l.Model.ListCount, old: *l, replaced: make([]bool, len(l.chains)), left: make([]loss, len(l.chains))}
	mean := float64(live) / float64(lists)
	length := func(list int) int { return l.chains[list].live() }
	outliers := length(l.Model.ListCount)
	p.replaced[l.Model.Outliers()] = true
	members := outliers
	replace := func(list int) {
		p.replaced[list] = true
		p.Fresh++
		members += length(list)
	}

	var others []int
	for list := range l.Model.ListCount {
		if length(list) == 0 || float64(length(list)) > longFactor*mean {
			replace(list)
		} else {
			others = append(others, list)
		}
	}
	// New vectors that lie all over, or many outliers, call for a new Reach too.
	scattered := !l.crowded(live) && members < l.Added/2
	if scattered || outliers > live/3 || l.awaitsItsSample() {
		return p, false
	}

	// The shortest lists make up the centroids that the long ones need.
	slices.SortStableFunc(others, func(a, b int) int { return cmp.Compare(length(a), length(b)) })
	for _, list := range others {
		if float64(members) <= crampedFactor*mean*float64(p.Fresh) {
			break
		}
		replace(list)
	}
	return p, p.Fresh > 0 && p.Fresh <= min(members, lists/2)
}

// Replaces reports whether a slot's list is to go.
func (p *Partial) Replaces(slot uint32) bool { return p.replaced[p.old.Assignments.Items[slot]] }

// Displace reorders the live slots, and splits them. Those whose list goes, or that lie nearer to a fresh centroid, are displaced.
func (p *Partial) Displace(device Device, fresh *Model, v *store.Vectors, live []uint32, budget parallel.Budget) (displaced, staying []uint32, err error) {
	backend, err := device.Hold(fresh)
	if err != nil {
		return nil, nil, err
	}
	defer backend.Close()
	count := 0
	displace := func(i int) {
		live[count], live[i] = live[i], live[count]
		count++
	}
	for i, slot := range live {
		if p.Replaces(slot) {
			displace(i)
		}
	}
	nearest, residual := make([]Key, min(len(live), assignChunk)), make([]float32, v.Width())
	for start := count; start < len(live); start += assignChunk {
		chunk := live[start:min(start+assignChunk, len(live))]
		if err := backend.Assign(v, chunk, nearest, budget); err != nil {
			return nil, nil, err
		}
		for i, slot := range chunk {
			list := p.old.Assignments.Items[slot]
			length, _ := simd.Subtract(v.Row(slot), p.old.Model.Centroid(list), v.Factor(slot), residual)
			if float64(nearest[i].Score()) < length*length {
				p.left[list].note(length * length)
				displace(start + i)
			}
		}
	}
	return live[:count], live[count:], nil
}

// Model joins the centroids that stay and the fresh ones.
//
// If a displaced vector is removed later, only its new list notes that. So a centroid
// that stands for displaced vectors has to forget them now, as it would for a file.
func (p *Partial) Model(fresh *Model, v *store.Vectors, staying []uint32) (*Model, error) {
	var members arena.Array[uint32]
	defer members.Release()
	if err := members.Reserve(len(staying)); err != nil {
		return nil, err
	}
	ends := make([]int, len(p.replaced))
	sortByList(staying, func(i int) uint32 { return p.old.Assignments.Items[staying[i]] }, ends, members.Items)

	old, kept := p.old.Model, p.kept()
	m := &Model{Metric: old.Metric, ListCount: len(kept) + fresh.ListCount, Coder: old.Coder, Reach: old.Reach}
	if err := m.Centroids.Grow((m.ListCount + 1) * m.Width); err != nil {
		return nil, err
	}
	// A stray may have been trained into any centroid.
	hadStrays := p.old.chains[old.Outliers()].live() > 0
	for list, former := range kept {
		centroid, own, left := m.Centroid(uint32(list)), run(members.Items, ends, int(former)), p.left[former]
		copy(centroid, old.Centroid(former))
		if len(own) == 0 {
			copy(centroid, fresh.Centroid(uint32(list%fresh.ListCount)))
		} else if (left.happened || hadStrays) && left.showsIn(centroid, v, own) {
			moveToMean(centroid, v, own)
		}
	}
	copy(m.Centroids.Items[len(kept)*m.Width:], fresh.Centroids.Items[:fresh.ListCount*m.Width])
	if err := m.Finish(); err != nil {
		m.Release()
		return nil, err
	}
	return m, nil
}

// kept has the old number of each list that stays.
func (p *Partial) kept() (lists []uint32) {
	for list, replaced := range p.replaced {
		if !replaced {
			lists = append(lists, uint32(list))
		}
	}
	return lists
}

// CarryOver tells new lists under the joined model where the slots that stay belong, and what their lists have lost.
func (p *Partial) CarryOver(to *Lists, staying []uint32) {
	numbers := make([]uint32, len(p.replaced))
	for list, former := range p.kept() {
		numbers[former] = uint32(list)
		to.losses[list] = p.old.losses[former]
	}
	to.losses[to.Model.Outliers()] = p.old.losses[p.old.Model.Outliers()]
	for _, slot := range staying {
		to.Assignments.Items[slot] = numbers[p.old.Assignments.Items[slot]]
	}
}

// Settle records that the new lists have been filled.
func (p *Partial) MarkTrained(to *Lists, live int) {
	trained := p.old.Trained
	if trained >= lastingSample {
		trained = min(trained+p.old.Added, p.old.Peak)
	}
	to.MarkTrained(trained, live, 1)
	to.Peak = p.old.Peak
}
