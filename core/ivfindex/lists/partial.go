package lists

import (
	"cmp"
	"slices"

	"annpar/core/parallel"
	"annpar/core/store"
)

// Vectors that arrive in order of time or topic crowd into a few lists, again and again.
// A partial training gives fresh centroids to those lists, and keeps the others and the coder.
//
// Its steps are PlanPartial, a Train of the fresh centroids on the slots that the plan Replaces, Displace,
// Model, CarryOver to new lists under that model, and MarkTrained once those are filled.

const (
	// A list is long if it has this many times the mean length.
	longFactor = 2
	// Fresh lists may have this many times the mean length, which spares most of the short ones.
	crampedFactor = 1.25
	// The coder and the Reach from a sample of this size last. After a smaller one, growth still calls for a full training.
	lastingSample = 8 * reachSamples
)

// A Partial is the plan of a partial training.
type Partial struct {
	// Fresh is the number of centroids to train.
	Fresh int

	old      Lists  // a copy, since the writer's are replaced meanwhile
	replaced []bool // by list; the outliers always are
	members  int    // how many vectors the replaced lists have
	departed []loss // by list, the vectors that go over to fresh centroids
}

// PlanPartial plans for so many lists in all. It reports false if drifted lists need a full training.
func (l *Lists) PlanPartial(live, lists int) (Partial, bool) {
	outliers := l.length(l.Model.Outliers())
	p := Partial{
		Fresh:    lists - l.Model.ListCount,
		old:      *l,
		replaced: make([]bool, len(l.chains)),
		members:  outliers,
		departed: make([]loss, len(l.chains)),
	}
	p.replaced[l.Model.Outliers()] = true

	mean := float64(live) / float64(lists)
	var others []uint32
	for list := range uint32(l.Model.ListCount) {
		length := l.length(list)
		if length == 0 || float64(length) > longFactor*mean {
			p.replace(list)
		} else {
			others = append(others, list)
		}
	}
	// New vectors that lie all over, or many outliers, call for a new Reach too.
	isScattered := !l.isCrowded(live) && p.members < l.Added/2
	if isScattered || outliers > live/3 || l.awaitsItsSample() {
		return p, false
	}

	// The shortest lists give up their centroids, until the long ones have enough.
	slices.SortStableFunc(others, func(a, b uint32) int { return cmp.Compare(l.length(a), l.length(b)) })
	for _, list := range others {
		if float64(p.members) <= crampedFactor*mean*float64(p.Fresh) {
			break
		}
		p.replace(list)
	}
	isTrainable := 0 < p.Fresh && p.Fresh <= p.members
	keepsMost := p.Fresh <= lists/2
	return p, isTrainable && keepsMost
}

func (l *Lists) length(list uint32) int { return l.chains[list].live() }

func (p *Partial) replace(list uint32) {
	p.replaced[list] = true
	p.members += p.old.length(list)
	p.Fresh++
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

	count := 0 // The displaced slots gather at the front.
	displace := func(i int) {
		live[count], live[i] = live[i], live[count]
		count++
	}
	for i, slot := range live {
		if p.Replaces(slot) {
			displace(i)
		}
	}

	nearestFresh := make([]Key, min(len(live), assignChunk))
	residual := make([]float32, v.Width())
	for start := count; start < len(live); start += assignChunk {
		chunk := live[start:min(start+assignChunk, len(live))]
		if err := backend.Assign(v, chunk, nearestFresh, budget); err != nil {
			return nil, nil, err
		}
		for i, slot := range chunk {
			list := p.old.Assignments.Items[slot]
			distance := squaredDistance(v, slot, p.old.Model.Centroid(list), residual)
			if float64(nearestFresh[i].Score()) < distance {
				p.departed[list].note(distance)
				displace(start + i)
			}
		}
	}
	return live[:count], live[count:], nil
}

// Model joins the centroids that stay, which come first, and the fresh ones.
//
// If a displaced vector is removed later, only its new list notes that. So a centroid
// that stands for displaced vectors has to be scrubbed of them now, as it would be for a file.
func (p *Partial) Model(fresh *Model, v *store.Vectors, staying []uint32) (*Model, error) {
	members, err := p.old.membersAmong(staying)
	if err != nil {
		return nil, err
	}
	defer members.release()

	old := p.old.Model
	kept := p.kept()
	m := &Model{Metric: old.Metric, ListCount: len(kept) + fresh.ListCount, Coder: old.Coder, Reach: old.Reach}
	if err := m.growCentroids(); err != nil {
		return nil, err
	}
	hadOutliers := p.old.length(old.Outliers()) > 0
	for list, former := range kept {
		centroid := m.Centroid(uint32(list))
		own := members.of(former)
		if len(own) == 0 { // Its own centroid would stand for displaced vectors alone.
			copy(centroid, fresh.Centroid(uint32(list%fresh.ListCount)))
			continue
		}
		copy(centroid, old.Centroid(former))
		p.departed[former].scrub(centroid, v, own, hadOutliers)
	}
	copy(m.Centroids.Items[len(kept)*m.Width:], fresh.Centroids.Items[:fresh.ListCount*m.Width])
	if err := m.finish(); err != nil {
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
	renumbered := make([]uint32, len(p.replaced))
	for list, former := range p.kept() {
		renumbered[former] = uint32(list)
		to.losses[list] = p.old.losses[former]
	}
	to.losses[to.Model.Outliers()] = p.old.losses[p.old.Model.Outliers()]
	for _, slot := range staying {
		to.Assignments.Items[slot] = renumbered[p.old.Assignments.Items[slot]]
	}
}

// MarkTrained records that the new lists have been filled.
func (p *Partial) MarkTrained(to *Lists, live int) {
	trained := p.old.Trained
	if trained >= lastingSample {
		trained = min(trained+p.old.Added, p.old.Peak)
	}
	to.MarkTrained(trained, live, 1)
	to.Peak = p.old.Peak
}
