package core

import (
	"cmp"
	"errors"
	"slices"

	"annpar/core/arena"
	"annpar/core/effort"
	"annpar/core/graph"
	"annpar/core/indexfile"
	"annpar/core/simd"
	"annpar/core/team"
)

func (hnswGraph) fileKind() string { return "hnsw" }

// graphScalars lists, in the order of the file, what is saved as one 64-bit word each.
func (s *state) graphScalars(tuningRows *int) []any {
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

func (hnswGraph) sections(s *state) []indexfile.Section {
	g := &s.Graph
	bottom, width := g.Lists(0)
	upper, upperWidth := g.Lists(1)
	sections := append(s.storeSections(s.graphScalars),
		required("nodes", arena.AsBytes(g.Nodes.Items[:s.Count])),
		required("links", arena.AsBytes(bottom[:s.Count*width])),
		required("upper links", arena.AsBytes(upper[:g.UpperRows(s.Count)*upperWidth])),
	)
	if s.Codes.Ready() {
		sections = append(sections,
			optional("grid", indexfile.EncodeWords(s.gridScalars())),
			optional("grid origin", arena.AsBytes(s.Codes.Origin.Items)),
			optional("codes", s.Codes.Rows.Items[:s.Count*s.Codes.Width]),
		)
	}
	return append(sections, optional("calibration", indexfile.Encode(savedCalibration{s.calibration, s.walks})))
}

func (hnswGraph) read(s *state, file *indexfile.Reader, budget team.Budget) error {
	g := &s.Graph
	if err := cmp.Or(s.readStore(file, s.graphScalars), checkRange("the number of seeds", g.SeedCount, 0, graph.MaxSeeds)); err != nil {
		return err
	}
	if indexfile.Array(file, "nodes", sectionVersion, s.Count, &g.Nodes); file.Err() != nil {
		return file.Err()
	}
	if err := g.CheckNodes(s.Count); err != nil {
		return unsound(err)
	}
	_, width := g.Lists(0)
	_, upperWidth := g.Lists(1)
	indexfile.Array(file, "links", sectionVersion, s.Count*width, &g.Bottom)
	indexfile.Array(file, "upper links", sectionVersion, g.UpperRows(s.Count)*upperWidth, &g.Upper)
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
	if err := s.finishReading(file, budget); err != nil {
		return err
	}
	return s.checkGraph(budget)
}

// checkGraph verifies all that walks take on trust.
func (s *state) checkGraph(budget team.Budget) error {
	if codes := &s.Codes; s.walks.Rows < 0 || codes.Ready() != (codes.Width > 0) || codes.Ready() && (!(codes.Step > 0) || !finite(codes.Step) ||
		!(codes.Reach >= 0) || slices.ContainsFunc(codes.Origin.Items, func(x float32) bool { return !finite(x) })) {
		return unsound(errors.New("the grid of the codes, or the profile of the walks, is impossible"))
	}
	return unsound(s.Graph.CheckLinks(&s.Store, budget))
}

func (hnswGraph) check(s *state) error {
	if err := s.checkGraph(team.Budget{Threads: team.CPUs}); err != nil {
		return err
	}
	return errors.Join(s.Graph.CheckNodes(s.Count), s.Graph.CheckRepeats(&s.Store), s.Codes.Check(&s.Store))
}
