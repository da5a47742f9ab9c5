package graphindex

import (
	"fmt"

	"annpar/core/arena"
	"annpar/core/effort"
	"annpar/core/engine"
	"annpar/core/graphindex/graph"
	"annpar/core/indexfile"
	"annpar/core/parallel"
	"annpar/core/quant"
	"annpar/core/simd"
)

// These are the kinds of file that hold a graph.
const HNSWFile, NSGFile = "hnsw", "nsg"

const version = engine.SectionVersion

// FileKind is HNSWFile or NSGFile.
func (g *Index) FileKind() string {
	if g.Graph.NSG {
		return NSGFile
	}
	return HNSWFile
}

// scalars lists, in the order of the file, what is saved as one 64-bit word each.
func (g *Index) scalars(b *engine.Base, tuningRows *int) []any {
	shape := &g.Graph.Shape
	scalars := []any{
		&b.Dim, &b.Metric, &shape.Degree, &g.efConstruction, &g.coding, &b.Seed, &b.HasIDs, &b.LargestID, tuningRows,
		&b.Count, &b.Live, &b.Version, &b.Condemned, &b.Freed, &b.FreedAt, &b.Cursor, &b.Owed, &b.Free, &b.NextFree,
		&shape.Levels, &shape.Entry, &shape.Root, &shape.SeedCount,
	}
	for i := range shape.SeedSlots {
		scalars = append(scalars, &shape.SeedSlots[i])
	}
	return scalars
}

// A savedCalibration is encoded in the order of its fields.
type savedCalibration struct {
	Calibration effort.Calibration
	ProfileRows int64
	CoarseCodes bool
}

// A codeLayout says how some codes are saved.
type codeLayout struct {
	codes              *quant.Codes
	grid, origin, rows string // the names of their sections
	scalars            []any  // in the first of those
}

func codeLayouts(b *engine.Base) []codeLayout {
	common := func(c *quant.Codes) []any { return []any{&c.Step, &c.Reach, &c.Fitted, &c.Since, &c.Misfits} }
	sketch := append(common(&b.Sketch), &b.Sketch.Kind, &b.Sketch.Spread, &b.Sketch.Loss)
	for i := range b.Sketch.Levels {
		sketch = append(sketch, &b.Sketch.Levels[i])
	}
	return []codeLayout{
		{&b.Codes, "grid", "grid origin", "codes", common(&b.Codes)},
		{&b.Sketch, "sketch grid", "sketch centre", "sketch", sketch},
	}
}

// Sections are those of the base, the links, the codes, and what calibration has measured.
func (g *Index) Sections(b *engine.Base) []indexfile.Section {
	bottom, width := g.Graph.Lists(0)
	upper, upperWidth := g.Graph.Lists(1)
	sections := append(b.Sections(g.scalars(b, new(b.TuningRows()))),
		engine.Required("nodes", arena.AsBytes(g.Graph.Nodes.Items[:b.Count])),
		engine.Required("links", arena.AsBytes(bottom[:b.Count*width])),
		engine.Required("upper links", arena.AsBytes(upper[:g.Graph.UpperRows(b.Count)*upperWidth])),
	)
	if b.Element != simd.Float32 {
		sections = append(sections, engine.Required("dtype", indexfile.EncodeWords([]any{&b.Element})))
	}
	for _, layout := range codeLayouts(b) {
		if codes := layout.codes; codes.Ready() {
			sections = append(sections,
				engine.Optional(layout.grid, indexfile.EncodeWords(layout.scalars)),
				engine.Optional(layout.origin, arena.AsBytes(codes.Origin.Items)),
				engine.Optional(layout.rows, codes.Rows.Items[:b.Count*codes.Width]),
			)
		}
	}
	// A smaller index does not measure again, so its centre could come to stand for removed vectors alone.
	if g.centrality.Measured() && b.IsCalibratable() {
		sections = append(sections,
			engine.Optional("centre", arena.AsBytes(g.centre.Items)),
			engine.Optional("means", indexfile.Encode(g.centrality)),
		)
	}
	if g.falloff > 0 {
		sections = append(sections, engine.Optional("falloff", indexfile.EncodeWords([]any{&g.falloff})))
	}
	calibration := savedCalibration{b.Calibration, g.profileRows, b.CoarseCodes}
	return append(sections, engine.Optional("calibration", indexfile.Encode(calibration)))
}

// Read reads what Sections wrote.
func (g *Index) Read(b *engine.Base, file *indexfile.Reader, budget parallel.Budget) error {
	if err := g.readBase(b, file); err != nil {
		return err
	}
	if err := g.readLinks(b, file); err != nil {
		return err
	}
	b.Sketch.Kind = g.coding.sketchKind()
	for _, layout := range codeLayouts(b) {
		if err := g.readCodes(b, file, layout); err != nil {
			return err
		}
	}
	g.readFindings(b, file)
	if err := b.FinishReading(file, budget); err != nil {
		return err
	}
	return g.checkTrusted(b, budget)
}

func (g *Index) readBase(b *engine.Base, file *indexfile.Reader) error {
	g.Graph.NSG = file.Kind == NSGFile
	if file.Has("dtype", version) {
		file.Words("dtype", version, []any{&b.Element})
	}
	var tuningRows int
	if err := b.ReadScalars(file, g.scalars(b, &tuningRows)); err != nil {
		return err
	}
	if err := g.Settings(b).Check(); err != nil {
		return err
	}
	if err := b.ReadArrays(file, tuningRows); err != nil {
		return err
	}
	return engine.CheckRanges(engine.InRange("the number of seeds", g.Graph.SeedCount, 0, graph.MaxSeeds))
}

func (g *Index) readLinks(b *engine.Base, file *indexfile.Reader) error {
	indexfile.Array(file, "nodes", version, b.Count, &g.Graph.Nodes)
	if err := file.Err(); err != nil {
		return err
	}
	// The nodes say how many upper links there are.
	if err := g.Graph.CheckNodes(b.Count); err != nil {
		return engine.Unsound(err)
	}
	_, width := g.Graph.Lists(0)
	_, upperWidth := g.Graph.Lists(1)
	indexfile.Array(file, "links", version, b.Count*width, &g.Graph.Bottom)
	indexfile.Array(file, "upper links", version, g.Graph.UpperRows(b.Count)*upperWidth, &g.Graph.Upper)
	return nil
}

func (g *Index) readCodes(b *engine.Base, file *indexfile.Reader, layout codeLayout) error {
	if !file.Has(layout.grid, version) || !file.Has(layout.origin, version) || !file.Has(layout.rows, version) {
		return nil
	}
	file.Words(layout.grid, version, layout.scalars)
	if err := file.Err(); err != nil {
		return err
	}
	codes := layout.codes
	if !g.mayKeep(b, codes) {
		return engine.Unsound(fmt.Errorf("section %q does not go with the index's settings", layout.rows))
	}
	codes.Width = codes.Kind.RowBytes(b.Dim)
	indexfile.Array(file, layout.origin, version, b.Width(), &codes.Origin)
	indexfile.Array(file, layout.rows, version, b.Count*codes.Width, &codes.Rows)
	return nil
}

func (g *Index) readFindings(b *engine.Base, file *indexfile.Reader) {
	if file.Has("centre", version) && file.Has("means", version) {
		indexfile.Array(file, "centre", version, b.Width(), &g.centre)
		file.Value("means", version, &g.centrality)
	}
	if file.Has("falloff", version) {
		file.Words("falloff", version, []any{&g.falloff})
	}
	if file.Has("calibration", version) {
		var saved savedCalibration
		file.Value("calibration", version, &saved)
		b.Calibration = saved.Calibration
		g.profileRows = saved.ProfileRows
		b.CoarseCodes = saved.CoarseCodes
	}
}

// IsIncomplete is true without the codes or the profile.
func (g *Index) IsIncomplete(b *engine.Base) bool { return g.lacksCodes(b) || g.lacksProfile(b) }
