package core

import (
	"cmp"
	"errors"
	"fmt"

	"annpar/core/arena"
	"annpar/core/effort"
	"annpar/core/graphindex/graph"
	"annpar/core/indexfile"
	"annpar/core/parallel"
	"annpar/core/quant"
	"annpar/core/simd"
)

// graphScalars lists, in the order of the file, what is saved as one 64-bit word each.
func (s *state) graphScalars(tuningRows *int) []any {
	g := &s.Graph
	scalars := []any{
		&s.Dim, &s.Metric, &g.Degree, &s.efConstruction, &s.coding, &s.seed, &s.hasIDs, &s.largestID, tuningRows,
		&s.Count, &s.Live, &s.Version, &s.Condemned, &s.Freed, &s.FreedAt, &s.Cursor, &s.Owed, &s.Free, &s.NextFree,
		&g.Levels, &g.Entry, &g.Root, &g.SeedCount,
	}
	for i := range g.SeedSlots {
		scalars = append(scalars, &g.SeedSlots[i])
	}
	return scalars
}

// A codeLayout says how some codes are saved.
type codeLayout struct {
	codes              *quant.Codes
	grid, origin, rows string
	scalars            []any
}

func (s *state) codeLayouts() []codeLayout {
	common := func(c *quant.Codes) []any { return []any{&c.Step, &c.Reach, &c.Fitted, &c.Since, &c.Misfits} }
	sketch := append(common(&s.Sketch), &s.Sketch.Kind, &s.Sketch.Spread, &s.Sketch.Loss)
	for i := range s.Sketch.Levels {
		sketch = append(sketch, &s.Sketch.Levels[i])
	}
	return []codeLayout{
		{&s.Codes, "grid", "grid origin", "codes", common(&s.Codes)},
		{&s.Sketch, "sketch grid", "sketch centre", "sketch", sketch},
	}
}

func (l codeLayout) read(s *state, file *indexfile.Reader) error {
	if !file.Has(l.grid, sectionVersion) || !file.Has(l.origin, sectionVersion) || !file.Has(l.rows, sectionVersion) {
		return nil
	}
	c := l.codes
	if file.Words(l.grid, sectionVersion, l.scalars); file.Err() != nil {
		return file.Err()
	}
	if !s.mayKeep(c) {
		return unsound(fmt.Errorf("section %q does not go with the index's settings", l.rows))
	}
	c.Width = c.Kind.RowBytes(s.Dim)
	indexfile.Array(file, l.origin, sectionVersion, s.Width(), &c.Origin)
	indexfile.Array(file, l.rows, sectionVersion, s.Count*c.Width, &c.Rows)
	return nil
}

type savedCalibration struct {
	effort.Calibration
	Walks walkProfile
}

func (proximityGraph) sections(s *state) []indexfile.Section {
	g := &s.Graph
	bottom, width := g.Lists(0)
	upper, upperWidth := g.Lists(1)
	sections := append(s.storeSections(s.graphScalars),
		required("nodes", arena.AsBytes(g.Nodes.Items[:s.Count])),
		required("links", arena.AsBytes(bottom[:s.Count*width])),
		required("upper links", arena.AsBytes(upper[:g.UpperRows(s.Count)*upperWidth])),
	)
	if s.Element != simd.Float32 {
		sections = append(sections, required("dtype", indexfile.EncodeWords([]any{&s.Element})))
	}
	for _, l := range s.codeLayouts() {
		if c := l.codes; c.Ready() {
			sections = append(sections,
				optional(l.grid, indexfile.EncodeWords(l.scalars)),
				optional(l.origin, arena.AsBytes(c.Origin.Items)),
				optional(l.rows, c.Rows.Items[:s.Count*c.Width]),
			)
		}
	}
	// A smaller index does not measure again, so its centre could come to stand for removed vectors alone.
	if s.centrality.Measured() && s.Live >= minCalibrated {
		sections = append(sections, optional("centre", arena.AsBytes(s.centre.Items)), optional("means", indexfile.Encode(s.centrality)))
	}
	if s.Falloff > 0 {
		sections = append(sections, optional("falloff", indexfile.EncodeWords([]any{&s.Falloff})))
	}
	return append(sections, optional("calibration", indexfile.Encode(savedCalibration{s.calibration, s.walks})))
}

func (proximityGraph) read(s *state, file *indexfile.Reader, budget parallel.Budget) error {
	g := &s.Graph
	if g.NSG = file.Kind == nsgKind; file.Has("dtype", sectionVersion) {
		file.Words("dtype", sectionVersion, []any{&s.Element})
	}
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
	s.Sketch.Kind = sketchKinds[s.coding]
	for _, l := range s.codeLayouts() {
		if err := l.read(s, file); err != nil {
			return err
		}
	}
	if file.Has("centre", sectionVersion) && file.Has("means", sectionVersion) {
		indexfile.Array(file, "centre", sectionVersion, s.Width(), &s.centre)
		file.Value("means", sectionVersion, &s.centrality)
	}
	if file.Has("falloff", sectionVersion) {
		file.Words("falloff", sectionVersion, []any{&s.Falloff})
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
func (s *state) checkGraph(budget parallel.Budget) error {
	if s.walks.Rows < 0 || s.Falloff != 0 && !plausibleFalloff(s.Falloff) || !s.Codes.Sound() || !s.Sketch.Sound() || !s.hasSoundCentre() {
		return unsound(errors.New("the grid of the codes, or the profile of the walks, is impossible"))
	}
	return unsound(s.Graph.CheckLinks(&s.Store, budget))
}

func (proximityGraph) check(s *state) error {
	if err := s.checkGraph(parallel.Budget{Threads: parallel.CPUs}); err != nil {
		return err
	}
	return errors.Join(s.Graph.CheckNodes(s.Count), s.Codes.Check(&s.Store), s.Sketch.Check(&s.Store))
}
