package lists

import (
	"cmp"
	"slices"

	"annpar/core/arena"
	"annpar/core/parallel"
	"annpar/core/quant"
	"annpar/core/simd"
	"annpar/core/store"
)

const (
	// k-means takes this many vectors for each list, and gains little from more.
	samplesPerList = 48
	rounds         = 10
	reachSamples   = 2048
	wordValues     = 1 << 18
)

// A Training describes a model to make.
type Training struct {
	Vectors *store.Vectors
	// Sample has at least one slot for each list. Train reorders it.
	Sample []uint32
	// HeldOut are other slots, which show how the model suits vectors that it has not seen.
	HeldOut   []uint32
	ListCount int
	Product   bool
	Seed      uint64
}

// A trainer runs k-means. The device finds the nearest centroids.
type trainer struct {
	Training
	device  Device
	budget  parallel.Budget
	model   *Model
	nearest arena.Array[Key]
	members arena.Array[uint32] // the sample, list after list
	ends    []int               // of each list's members
}

// Train makes a model, and returns the imbalance of its sample.
func Train(device Device, training Training, budget parallel.Budget) (*Model, float64, error) {
	v := training.Vectors
	t := trainer{Training: training, device: device, budget: budget, ends: make([]int, training.ListCount)}
	t.model = &Model{Metric: v.Metric, ListCount: t.ListCount, Coder: quant.NewByteCoder(v.Width())}
	defer t.nearest.Release()
	defer t.members.Release()
	if err := t.run(); err != nil {
		t.model.Release()
		return nil, 0, err
	}
	pairs := 0.0
	for list := range t.ends {
		size := float64(len(t.membersOf(list)))
		pairs += size * (size - 1)
	}
	return t.model, imbalance(pairs, len(t.Sample), t.ListCount), nil
}

func (t *trainer) run() error {
	m, size := t.model, min(len(t.Sample), samplesPerList*t.ListCount+reachSamples)
	for i := range size {
		other := i + int(t.draw(i)%uint64(len(t.Sample)-i))
		t.Sample[i], t.Sample[other] = t.Sample[other], t.Sample[i]
	}
	t.Sample = t.Sample[:size]
	if err := cmp.Or(m.Centroids.Grow((t.ListCount+1)*m.Width), t.nearest.Reserve(max(size, reachSamples)), t.members.Reserve(size)); err != nil {
		return err
	}
	for list, slot := range t.Sample[:t.ListCount] {
		t.plant(list, slot)
	}
	for round := range rounds {
		if err := t.assign(t.Sample); err != nil {
			return err
		}
		sortByList(t.Sample, func(i int) uint32 { return t.nearest.Items[i].Number() }, t.ends, t.members.Items)
		if err := t.moveCentroids(); err != nil {
			return err
		}
		if t.ListCount == 1 {
			break
		}
		if round < rounds-2 {
			t.replant(round)
		}
	}
	return t.fitResiduals()
}

func (t *trainer) draw(i int) uint64 { return store.Mix(store.Mix(t.Seed+1) + uint64(i)) }

func (t *trainer) plant(list int, slot uint32) {
	simd.Scale(t.Vectors.Row(slot), t.Vectors.Factor(slot), t.model.Centroid(uint32(list)))
}

func (t *trainer) assign(slots []uint32) error {
	if err := t.model.Finish(); err != nil {
		return err
	}
	backend, err := t.device.Hold(t.model)
	if err != nil {
		return err
	}
	defer backend.Close()
	return backend.Assign(t.Vectors, slots, t.nearest.Items, t.budget)
}

func (t *trainer) membersOf(list int) []uint32 { return run(t.members.Items, t.ends, list) }

func (t *trainer) moveCentroids() error {
	v := t.Vectors
	return t.budget.For(t.ListCount, 1+v.Grain()/samplesPerList, func(_, start, end int) error {
		sums := make([]float64, v.Dim)
		for list := start; list < end; list++ {
			members := t.membersOf(list)
			clear(sums)
			for _, slot := range members {
				factor := v.Factor(slot)
				for column, x := range v.Row(slot)[:len(sums)] {
					sums[column] += float64(float32(x * factor))
				}
			}
			for column := 0; column < len(sums) && len(members) > 0; column++ {
				t.model.Centroid(uint32(list))[column] = float32(sums[column] / float64(len(members)))
			}
		}
		return nil
	})
}

// replant moves the centroids of empty lists to random vectors, which mostly lie in the long lists.
func (t *trainer) replant(round int) {
	for list := range t.ends {
		if len(t.membersOf(list)) == 0 {
			t.plant(list, t.Sample[t.draw(-1-round*t.ListCount-list)%uint64(len(t.Sample))])
		}
	}
}

// fitResiduals finds the model's reach, and trains its product coder.
func (t *trainer) fitResiduals() error {
	m, v, source := t.model, t.Vectors, t.HeldOut
	if len(source) == 0 {
		source = t.Sample
	}
	slots := make([]uint32, min(len(source), reachSamples))
	for i := range slots {
		slots[i] = source[i*len(source)/len(slots)]
	}
	if err := t.assign(slots); err != nil {
		return err
	}
	nearest := t.nearest.Items[:len(slots)]
	if t.Product {
		coder, rows := quant.NewProductCoder(m.Width, quant.GaussianWords()), min(len(slots), wordValues/m.Width)
		values := make([]float32, rows*m.Width)
		for row := range rows {
			i := row * len(slots) / rows
			coder.Standardize(v.Row(slots[i]), m.Centroid(nearest[i].Number()), v.Factor(slots[i]), values[row*m.Width:][:m.Width])
		}
		m.Coder = quant.NewProductCoder(m.Width, quant.TrainWords(values))
	}
	slices.Sort(nearest)
	m.Reach = nearest[len(nearest)*9/10].Score()
	return m.Finish()
}
