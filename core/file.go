package core

import (
	"cmp"
	"errors"
	"io"

	"annpar/core/arena"
	"annpar/core/effort"
	"annpar/core/graph"
	"annpar/core/indexfile"
	"annpar/core/simd"
	"annpar/core/store"
	"annpar/core/team"
)

const (
	fileKind       = "hnsw"
	sectionVersion = 1
)

// scalars lists, in the order of the file, what is saved as one 64-bit word each.
func (s *state) scalars(tuningRows *int) []any {
	g := &s.Graph
	scalars := []any{
		&s.Dim, &s.Metric, &g.Degree, &s.efConstruction, &s.useCodes, &s.seed, &s.hasIDs, &s.largestID, tuningRows,
		&s.Count, &s.Live, &s.Write, &s.Condemned, &s.Freed, &s.FreedAt, &s.Cursor, &s.Owed, &s.Free, &s.NextFree,
		&g.Levels, &g.Entry, &g.Root, &g.SeedCount,
	}
	for i := range g.SeedSlots {
		scalars = append(scalars, &g.SeedSlots[i])
	}
	return scalars
}

func (s *state) gridScalars() []any {
	return []any{&s.Codes.Step, &s.Codes.Reach, &s.Codes.Fitted, &s.Codes.Since, &s.Codes.Misfits}
}

type savedCalibration struct {
	effort.Calibration
	Walks walkProfile
}

func (s *state) sections() []indexfile.Section {
	tuningRows, g := len(s.tuning.Items)/max(s.Dim, 1), &s.Graph
	bottom, width := g.Lists(0)
	upper, upperWidth := g.Lists(1)
	var sections []indexfile.Section
	add := func(name string, optional bool, data []byte) {
		sections = append(sections, indexfile.Section{Name: name, Version: sectionVersion, Optional: optional, Data: data})
	}
	add("index", false, indexfile.EncodeWords(s.scalars(&tuningRows)))
	add("records", false, arena.AsBytes(s.Records.Items[:s.Count]))
	add("vectors", false, arena.AsBytes(s.Rows.Items[:s.Count*s.Width()]))
	add("scales", false, arena.AsBytes(s.Scales.Items[:s.scaleCount()]))
	add("nodes", false, arena.AsBytes(g.Nodes.Items[:s.Count]))
	add("links", false, arena.AsBytes(bottom[:s.Count*width]))
	add("upper links", false, arena.AsBytes(upper[:g.UpperRows(s.Count)*upperWidth]))
	add("tuning", false, arena.AsBytes(s.tuning.Items))
	if s.Codes.Ready() {
		add("grid", true, indexfile.EncodeWords(s.gridScalars()))
		add("grid origin", true, arena.AsBytes(s.Codes.Origin.Items))
		add("codes", true, s.Codes.Rows.Items[:s.Count*s.Codes.Width])
	}
	add("calibration", true, indexfile.Encode(savedCalibration{s.calibration, s.walks}))
	return sections
}

func (s *state) scaleCount() int {
	if s.Metric == store.L2 {
		return 0
	}
	return s.Count
}

// Save returns the size of the index as a file, and writes it if that is within room.
// Writers wait meanwhile, and searches do not.
func (ix *Index) Save(destination io.Writer, room int64, progress *Progress) (size int64, err error) {
	w, err := ix.beginWrite()
	if err != nil {
		return 0, err
	}
	defer w.end()
	sections := w.sections()
	if size = indexfile.Size(sections); size > room {
		return size, nil
	}
	return size, indexfile.Write(destination, fileKind, sections, progress)
}

// Load reads a saved index, and verifies its checksums and its structure. It rebuilds the optional sections that it cannot read.
func Load(source indexfile.Source, options WriteOptions) (*Index, error) {
	if _, err := simd.Level(); err != nil {
		return nil, Invalid("%v", err)
	}
	budget := team.Budget{Threads: allowedThreads(options.Threads), Progress: options.Progress}
	file, err := indexfile.Open(source, fileKind, budget)
	if err != nil {
		return nil, err
	}
	s := new(state)
	defer s.release()
	if err := s.read(file, budget); err != nil {
		if errors.Is(err, ErrInvalid) || errors.Is(err, errUnsound) {
			err = indexfile.Corrupt("its checksums match, but %v", err)
		}
		return nil, err
	}
	ix := newIndex(s)
	if s.useCodes && s.Live > 0 && !s.Codes.Ready() || s.Live >= minCalibrated && s.calibration.Size == 0 {
		if err := ix.KeepUp(options); err != nil {
			ix.Close()
			return nil, err
		}
	}
	return ix, nil
}

func (s *state) read(file *indexfile.Reader, budget team.Budget) error {
	var tuningRows int
	if file.Words("index", sectionVersion, s.scalars(&tuningRows)); file.Err() != nil {
		return file.Err()
	}
	g, limit := &s.Graph, min(s.Dim, 1)*MaxVectors
	err := cmp.Or(
		s.config().check(), checkRange("the number of slots", s.Count, 0, limit),
		checkRange("the number of tuning queries", tuningRows, 0, min(limit, maxSamples)),
		checkRange("the number of seeds", g.SeedCount, 0, graph.MaxSeeds),
	)
	if err != nil {
		return err
	}
	indexfile.Array(file, "nodes", sectionVersion, s.Count, &g.Nodes)
	if file.Err() != nil {
		return file.Err()
	}
	if err := g.CheckNodes(s.Count); err != nil {
		return unsound(err)
	}
	_, width := g.Lists(0)
	_, upperWidth := g.Lists(1)
	indexfile.Array(file, "records", sectionVersion, s.Count, &s.Records)
	indexfile.Array(file, "vectors", sectionVersion, s.Count*s.Width(), &s.Rows)
	indexfile.Array(file, "scales", sectionVersion, s.scaleCount(), &s.Scales)
	indexfile.Array(file, "links", sectionVersion, s.Count*width, &g.Bottom)
	indexfile.Array(file, "upper links", sectionVersion, g.UpperRows(s.Count)*upperWidth, &g.Upper)
	indexfile.Array(file, "tuning", sectionVersion, tuningRows*s.Dim, &s.tuning)
	s.readOptional(file)
	if err := cmp.Or(file.Finish(), s.Store.Grow(len(s.Records.Items))); err != nil {
		return err
	}
	if err := s.checkSafe(budget); err != nil || s.Count == 0 {
		return err
	}
	return unsound(s.RebuildIDs(0, budget.Progress))
}

func (s *state) readOptional(file *indexfile.Reader) {
	if s.useCodes && file.Has("grid", sectionVersion) && file.Has("grid origin", sectionVersion) && file.Has("codes", sectionVersion) {
		s.Codes.Width = simd.Padded(s.Dim, simd.LineBytes)
		file.Words("grid", sectionVersion, s.gridScalars())
		indexfile.Array(file, "grid origin", sectionVersion, s.Width(), &s.Codes.Origin)
		indexfile.Array(file, "codes", sectionVersion, s.Count*s.Codes.Width, &s.Codes.Rows)
	}
	if file.Has("calibration", sectionVersion) {
		var saved savedCalibration
		file.Value("calibration", sectionVersion, &saved)
		s.calibration, s.walks = saved.Calibration, saved.Walks
	}
}
