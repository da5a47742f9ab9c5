package ivfindex

import (
	"annpar/core/arena"
	"annpar/core/engine"
	"annpar/core/indexfile"
	"annpar/core/ivfindex/lists"
	"annpar/core/parallel"
	"annpar/core/simd"
)

// A file holds each vector's list, and no codes. They are made anew on loading, so it suits any device.

// File is the kind of file that holds inverted lists.
const File = "ivf"

const (
	version = engine.SectionVersion
	// scrubbedSection is empty. It marks a file whose centroids stand for no removed vector.
	scrubbedSection = "scrubbed"
)

// FileKind is File.
func (*Index) FileKind() string { return File }

// A savedModel is the scalar part of a model. listCount is 0 if there is none.
type savedModel struct {
	listCount, blockRows int
	reach                float32
}

// scalars lists, in the order of the file, what is saved as one 64-bit word each.
func (x *Index) scalars(b *engine.Base, tuningRows *int, m *savedModel) []any {
	s, l := &x.Settings, &x.Lists
	return []any{
		&b.Dim, &b.Metric, &b.Seed, &b.HasIDs, &b.LargestID, tuningRows, &b.Count, &b.Live, &b.Version,
		&s.Lists, &s.Product, &s.BlockSize, &s.Device, &s.PoolBytes, &s.Streams,
		&m.listCount, &m.blockRows, &m.reach, &l.Trainings, &l.Trained, &l.Peak, &l.Added, &l.AddedFar, &l.Imbalance,
	}
}

// ForgetRemoved gives a snapshot centroids that stand for no removed vector.
// The index keeps its own, since new ones would need new codes for their lists.
func (x *Index) ForgetRemoved(b *engine.Base) error {
	if !x.Lists.Ready() {
		return nil
	}
	var memory arena.Array[uint32]
	defer memory.Release()
	if err := memory.Reserve(b.Count); err != nil {
		return err
	}
	saved, err := x.Lists.Scrubbed(&b.Store, b.SlotsInUse(b.Count, memory.Items))
	if err != nil {
		return err
	}
	x.Lists.Release()
	x.Lists = saved
	return nil
}

// Sections are those of the base, each slot's list, the model and the calibration. ForgetRemoved must have come first.
func (x *Index) Sections(b *engine.Base) []indexfile.Section {
	var saved savedModel
	var centroids []float32
	var words simd.Words
	if x.Lists.Ready() {
		model := x.Lists.Model
		saved = savedModel{model.ListCount, x.Lists.BlockRows, model.Reach}
		centroids = model.Centroids.Items[:model.ListCount*model.Width]
		words = model.Words
	}
	sections := append(b.Sections(x.scalars(b, new(b.TuningRows()), &saved)),
		engine.Required("lists", arena.AsBytes(x.Lists.Assignments.Items[:b.Count])),
		engine.Required("centroids", arena.AsBytes(centroids)),
		engine.Required("words", indexfile.Encode(words)),
		engine.Optional("calibration", indexfile.Encode(b.Calibration)),
	)
	if x.Lists.Ready() {
		sections = append(sections, engine.Optional(scrubbedSection, nil))
	}
	return sections
}

// Read leaves the lists empty and on no device. Fill must follow.
func (x *Index) Read(b *engine.Base, file *indexfile.Reader, budget parallel.Budget) error {
	saved, err := x.readBase(b, file)
	if err != nil {
		return err
	}
	model := &lists.Model{Metric: b.Metric, ListCount: saved.listCount, Reach: saved.reach}
	if saved.listCount > 0 {
		drift := x.Lists.Drift
		x.Lists = lists.NewLists(model, saved.blockRows, x.Lists.Counts)
		x.Lists.Drift = drift
	}
	var words simd.Words
	indexfile.Array(file, "lists", version, b.Count, &x.Lists.Assignments)
	indexfile.Array(file, "centroids", version, saved.listCount*b.Width(), &model.Centroids)
	file.Value("words", version, &words)
	if file.Has("calibration", version) {
		file.Value("calibration", version, &b.Calibration)
	}
	if err := b.FinishReading(file, budget); err != nil {
		return err
	}
	if saved.listCount == 0 {
		return nil
	}
	return engine.Unsound(x.Lists.Restore(&b.Store, x.Settings.Product, words))
}

func (x *Index) readBase(b *engine.Base, file *indexfile.Reader) (saved savedModel, err error) {
	var tuningRows int
	if err := b.ReadScalars(file, x.scalars(b, &tuningRows, &saved)); err != nil {
		return saved, err
	}
	if err := x.Settings.Check(); err != nil {
		return saved, err
	}
	if err := b.ReadArrays(file, tuningRows); err != nil {
		return saved, err
	}
	// Vectors need a list, lists need a dimension, and a list needs blocks.
	return saved, engine.CheckRanges(
		engine.InRange("the number of lists", saved.listCount, min(b.Count, 1), min(b.Dim, 1)*lists.MaxLists),
		engine.InRange("the size of a block", saved.blockRows, min(saved.listCount, 1), MaxBlockSize),
	)
}

// Fill puts the vectors of an index that was read from a file into its lists, on a device.
func (x *Index) Fill(b *engine.Base, file *indexfile.Reader, device lists.Device, budget parallel.Budget) error {
	if !x.Lists.Ready() {
		return nil
	}
	var slots arena.Array[uint32]
	defer slots.Release()
	if err := slots.Reserve(b.Count); err != nil {
		return err
	}
	if err := x.Lists.Open(device, b.Count); err != nil {
		return err
	}
	if !file.Has(scrubbedSection, version) { // the next save will mend the centroids
		x.Lists.AssumeLosses(b.Live)
	}
	return x.Lists.Fill(&b.Store, b.SlotsInUse(b.Count, slots.Items), budget)
}

// IsIncomplete is true without the profile.
func (*Index) IsIncomplete(b *engine.Base) bool { return b.LacksProfile() }
