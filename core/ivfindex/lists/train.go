package lists

import (
	"slices"

	"annpar/core/arena"
	"annpar/core/kmeans"
	"annpar/core/parallel"
	"annpar/core/quant"
	"annpar/core/simd"
	"annpar/core/store"
)

const (
	// k-means takes this many vectors for each list, and gains little from more.
	samplesPerList = 48
	kMeansRounds   = 10
	// The last rounds reseed no list, so that the centroids can settle.
	settlingRounds = 2
	// The Reach is measured on up to so many vectors, and the codewords are trained on up to so many of their values.
	reachSamples   = 2048
	codewordValues = 1 << 18
)

// A Training describes a model to make.
type Training struct {
	Vectors *store.Vectors
	// Sample has at least one slot for each list. Train reorders it.
	Sample []uint32
	// HeldOut are other slots, which show how the model suits vectors that it has not seen.
	HeldOut   []uint32
	ListCount int
	Product   bool // whether the entries are to have product codes
	Seed      uint64
}

// A trainer runs Lloyd's k-means. The device finds the nearest centroids.
type trainer struct {
	Training
	device  Device
	budget  parallel.Budget
	model   *Model
	nearest arena.Array[Key] // the nearest centroid of each slot that was last assigned
	members *membership      // of the sample
}

// Train makes a model, and returns it with the imbalance of its sample.
func Train(device Device, training Training, budget parallel.Budget) (*Model, float64, error) {
	v := training.Vectors
	t := trainer{Training: training, device: device, budget: budget}
	t.model = &Model{Metric: v.Metric, ListCount: t.ListCount, Coder: quant.NewByteCoder(v.Width())}
	t.drawSample()

	members, err := newMembership(len(t.Sample), t.ListCount)
	if err != nil {
		return nil, 0, err
	}
	t.members = members
	defer members.release()
	defer t.nearest.Release()
	if err := t.run(); err != nil {
		t.model.Release()
		return nil, 0, err
	}
	return t.model, t.sampleImbalance(), nil
}

// random is the i-th random number of the training, below a limit.
func (t *trainer) random(i, limit int) int {
	return int(store.Mix(store.Mix(t.Seed+1)+uint64(i)) % uint64(limit))
}

// drawSample shuffles as much of the sample as k-means needs, and drops the rest.
func (t *trainer) drawSample() {
	size := min(len(t.Sample), samplesPerList*t.ListCount+reachSamples)
	for i := range size {
		other := i + t.random(i, len(t.Sample)-i)
		t.Sample[i], t.Sample[other] = t.Sample[other], t.Sample[i]
	}
	t.Sample = t.Sample[:size]
}

func (t *trainer) run() error {
	if err := t.model.growCentroids(); err != nil {
		return err
	}
	if err := t.nearest.Reserve(max(len(t.Sample), reachSamples)); err != nil {
		return err
	}
	if err := t.cluster(); err != nil {
		return err
	}
	return t.fitResiduals()
}

// cluster finds the centroids. They start as the first vectors of the shuffled sample.
func (t *trainer) cluster() error {
	for list, slot := range t.Sample[:t.ListCount] {
		t.seedCentroid(list, slot)
	}
	for round := range kMeansRounds {
		if err := t.assign(t.Sample); err != nil {
			return err
		}
		t.members.sort(t.Sample, func(i int) uint32 { return t.nearest.Items[i].Number() })
		if err := t.moveCentroids(); err != nil {
			return err
		}
		if t.ListCount == 1 {
			break
		}
		if round < kMeansRounds-settlingRounds {
			t.reseedEmptyLists(round)
		}
	}
	return nil
}

// seedCentroid sets a list's centroid to a slot's vector.
func (t *trainer) seedCentroid(list int, slot uint32) {
	simd.Scale(t.Vectors.Row(slot), t.Vectors.Factor(slot), t.model.Centroid(uint32(list)))
}

// assign writes the nearest centroid of each slot to t.nearest.
func (t *trainer) assign(slots []uint32) error {
	if err := t.model.finish(); err != nil {
		return err
	}
	backend, err := t.device.Hold(t.model)
	if err != nil {
		return err
	}
	defer backend.Close()
	return backend.Assign(t.Vectors, slots, t.nearest.Items, t.budget)
}

// moveCentroids sets the centroid of each list that has members to their mean.
func (t *trainer) moveCentroids() error {
	v := t.Vectors
	return t.budget.For(t.ListCount, 1+v.Grain()/samplesPerList, func(_, start, end int) error {
		mean := kmeans.NewMean[float32](v.Dim)
		for list := uint32(start); list < uint32(end); list++ {
			moveToMean(t.model.Centroid(list), v, t.members.of(list), &mean)
		}
		return nil
	})
}

// moveToMean sets a centroid to the mean of some vectors, if there are any. mean is empty, before and after.
func moveToMean(centroid []float32, v *store.Vectors, members []uint32, mean *kmeans.Mean[float32]) {
	for _, slot := range members {
		mean.Add(v.Row(slot), v.Factor(slot))
	}
	mean.MoveCentroid(centroid)
}

// reseedEmptyLists moves the centroids of empty lists to random vectors, which mostly lie in the long lists.
func (t *trainer) reseedEmptyLists(round int) {
	for list := range t.ListCount {
		if len(t.members.of(uint32(list))) == 0 {
			draw := -1 - round*t.ListCount - list // The shuffle has used the draws from 0 up.
			t.seedCentroid(list, t.Sample[t.random(draw, len(t.Sample))])
		}
	}
}

// fitResiduals finds the model's Reach and its product coder, on vectors that k-means has not seen if there are any.
func (t *trainer) fitResiduals() error {
	source := t.HeldOut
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
		t.model.Coder = t.trainProductCoder(slots, nearest)
	}
	slices.Sort(nearest)
	t.model.Reach = nearest[len(nearest)*9/10].Score()
	return t.model.finish()
}

// trainProductCoder fits the codewords to the residuals of some slots from their nearest centroids.
func (t *trainer) trainProductCoder(slots []uint32, nearest []Key) quant.Coder {
	v := t.Vectors
	width := t.model.Width
	untrained := quant.NewProductCoder(width, quant.GaussianWords())
	rows := min(len(slots), codewordValues/width)
	residuals := make([]float32, rows*width)
	for row := range rows {
		i := row * len(slots) / rows
		centroid := t.model.Centroid(nearest[i].Number())
		untrained.Standardize(v.Row(slots[i]), centroid, v.Factor(slots[i]), residuals[row*width:][:width])
	}
	return quant.NewProductCoder(width, quant.TrainWords(residuals))
}

func (t *trainer) sampleImbalance() float64 {
	pairs := 0.0
	for list := range uint32(t.ListCount) {
		size := float64(len(t.members.of(list)))
		pairs += size * (size - 1)
	}
	return imbalance(pairs, len(t.Sample), t.ListCount)
}
