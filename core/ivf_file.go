package core

import (
	"cmp"
	"errors"
	"fmt"

	"annpar/core/arena"
	"annpar/core/indexfile"
	"annpar/core/ivfindex/lists"
	"annpar/core/parallel"
	"annpar/core/simd"
)

// A file holds each vector's list, and no codes. They are made anew on loading, so it suits any device.

// A savedModel is the scalar part of a model. Lists is 0 if there is none.
type savedModel struct {
	lists, blockRows int
	reach            float32
}

// listScalars lists, in the order of the file, what is saved as one 64-bit word each.
func (s *state) listScalars(m *savedModel) func(tuningRows *int) []any {
	c, l := &s.ivf, &s.lists
	return func(tuningRows *int) []any {
		return []any{
			&s.Dim, &s.Metric, &s.seed, &s.hasIDs, &s.largestID, tuningRows, &s.Count, &s.Live, &s.Version,
			&c.Lists, &c.Product, &c.BlockSize, &c.Device, &c.PoolBytes, &c.Streams,
			&m.lists, &m.blockRows, &m.reach, &l.Trainings, &l.Trained, &l.Peak, &l.Since, &l.Far, &l.Imbalance,
		}
	}
}

func (invertedLists) sections(s *state) []indexfile.Section {
	var saved savedModel
	var centroids []float32
	var words simd.Words
	if s.lists.Ready() {
		m := s.lists.Model
		saved, centroids, words = savedModel{m.Lists, s.lists.BlockRows, m.Reach}, m.Centroids.Items[:m.Lists*m.Width], m.Words
	}
	return append(s.storeSections(s.listScalars(&saved)),
		required("lists", arena.AsBytes(s.lists.Of.Items[:s.Count])),
		required("centroids", arena.AsBytes(centroids)),
		required("words", indexfile.Encode(words)),
		optional("calibration", indexfile.Encode(s.calibration)),
	)
}

// read leaves the lists on no device, and empty.
func (invertedLists) read(s *state, file *indexfile.Reader, budget parallel.Budget) error {
	var saved savedModel
	if err := s.readStore(file, s.listScalars(&saved)); err != nil {
		return err
	}
	err := cmp.Or(
		checkRange("the number of lists", saved.lists, min(s.Count, 1), min(s.Dim, 1)*lists.MaxLists),
		checkRange("the size of a block", saved.blockRows, min(saved.lists, 1), MaxBlockSize),
	)
	if err != nil {
		return err
	}
	model, words := &lists.Model{Metric: s.Metric, Lists: saved.lists, Reach: saved.reach}, simd.Words{}
	if saved.lists > 0 {
		wear := s.lists.Drift
		s.lists = lists.NewLists(model, saved.blockRows, s.lists.Counts)
		s.lists.Drift = wear
	}
	indexfile.Array(file, "lists", sectionVersion, s.Count, &s.lists.Of)
	indexfile.Array(file, "centroids", sectionVersion, saved.lists*s.Width(), &model.Centroids)
	if file.Value("words", sectionVersion, &words); file.Has("calibration", sectionVersion) {
		file.Value("calibration", sectionVersion, &s.calibration)
	}
	if err := s.finishReading(file, budget); err != nil || saved.lists == 0 {
		return err
	}
	return unsound(s.lists.Restore(&s.Store, s.ivf.Product, words))
}

// unpack opens the device for a state that was read, and fills its lists there.
func (s *state) unpack(options LoadOptions, budget parallel.Budget) (lists.Device, error) {
	if c := &s.ivf; options.Device != nil {
		if (*options.Device == CPU) != (c.Device == CPU) {
			c.PoolBytes = 0 // entries have another size there
		}
		c.Device = *options.Device
	}
	s.ivf.PoolBytes = cmp.Or(options.PoolBytes, s.ivf.PoolBytes)
	if err := s.ivf.check(); err != nil {
		return nil, err
	}
	device, err := s.ivf.open(options.OpenGPU)
	if errors.Is(err, ErrDevice) && options.Device == nil {
		return nil, fmt.Errorf(`%w. The index was saved from a GPU; load it with device="cpu" to do without`, err)
	}
	if err != nil || !s.lists.Ready() {
		return device, err
	}
	var slots arena.Array[uint32]
	defer slots.Release()
	if err = cmp.Or(slots.Reserve(s.Count), s.lists.Open(device, s.Count)); err == nil {
		err = s.lists.Fill(&s.Store, s.slotsInUse(s.Count, slots.Items), budget)
	}
	if err != nil {
		device.Close()
		return nil, err
	}
	return device, nil
}

func (invertedLists) check(s *state) error {
	if !s.lists.Ready() {
		return nil
	}
	return s.lists.Check(&s.Store)
}
