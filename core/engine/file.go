package engine

import (
	"annpar/core/arena"
	"annpar/core/indexfile"
	"annpar/core/parallel"
	"annpar/core/store"
)

// SectionVersion is that of every section of a file.
const SectionVersion = 1

// Required makes a section that a reader has to understand.
func Required(name string, data []byte) indexfile.Section {
	return indexfile.Section{Name: name, Version: SectionVersion, Data: data}
}

// Optional makes a section that a reader can do without, or make anew.
func Optional(name string, data []byte) indexfile.Section {
	return indexfile.Section{Name: name, Version: SectionVersion, Optional: true, Data: data}
}

// TuningRows is how many queries Tune has kept.
func (b *Base) TuningRows() int { return len(b.Tuning.Items) / max(b.Dim, 1) }

// Sections are those that every kind of index has. The first holds some scalars of the kind's choice, as a 64-bit word each.
func (b *Base) Sections(scalars []any) []indexfile.Section {
	return []indexfile.Section{
		Required("index", indexfile.EncodeWords(scalars)),
		Required("records", arena.AsBytes(b.Records.Items[:b.Count])),
		Required("vectors", b.Rows.Items[:b.Count*b.RowBytes()]),
		Required("scales", arena.AsBytes(b.Scales.Items[:b.scaleCount()])),
		Required("tuning", arena.AsBytes(b.Tuning.Items)),
		Optional("profile", indexfile.Encode(b.Profile)),
	}
}

func (b *Base) scaleCount() int {
	if b.Metric == store.L2 {
		return 0
	}
	return b.Count
}

// ReadScalars reads the first of Sections through some pointers. The kind then checks its settings, and calls ReadArrays.
func (b *Base) ReadScalars(file *indexfile.Reader, scalars []any) error {
	file.Words("index", SectionVersion, scalars)
	if err := file.Err(); err != nil {
		return err
	}
	return CheckSpace(b.Dim, b.Metric)
}

// ReadArrays reads the rest of Sections. The kind then reads its own, and calls FinishReading.
func (b *Base) ReadArrays(file *indexfile.Reader, tuningRows int) error {
	mostSlots := MaxVectors
	if b.Dim == 0 {
		mostSlots = 0
	}
	err := CheckRanges(
		InRange("the number of slots", b.Count, 0, mostSlots),
		InRange("the number of tuning queries", tuningRows, 0, min(mostSlots, MaxSamples)),
	)
	if err != nil {
		return err
	}
	indexfile.Array(file, "records", SectionVersion, b.Count, &b.Records)
	indexfile.Array(file, "vectors", SectionVersion, b.Count*b.RowBytes(), &b.Rows)
	indexfile.Array(file, "scales", SectionVersion, b.scaleCount(), &b.Scales)
	indexfile.Array(file, "tuning", SectionVersion, tuningRows*b.Dim, &b.Tuning)
	if file.Has("profile", SectionVersion) {
		file.Value("profile", SectionVersion, &b.Profile)
	}
	return file.Err()
}

// FinishReading verifies the rest of the file and the base, and makes the table of ids.
func (b *Base) FinishReading(file *indexfile.Reader, budget parallel.Budget) error {
	if err := file.Finish(); err != nil {
		return err
	}
	if err := b.Store.Grow(len(b.Records.Items)); err != nil {
		return err
	}
	if err := b.Check(budget); err != nil {
		return err
	}
	if b.Count == 0 {
		return nil
	}
	return Unsound(b.RebuildIDs(0, budget.Progress))
}
