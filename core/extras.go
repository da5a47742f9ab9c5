package core

import (
	"bytes"

	"annpar/core/arena"
	"annpar/core/engine"
	"annpar/core/indexfile"
)

// These sections of a file hold what belongs to the Index, and to no version of it.
const overdueSection, blobSection = "overdue", "blob"

// Blob returns the caller's own bytes, which are saved and loaded with the index. They must not be changed.
func (ix *Index) Blob() []byte {
	if blob := ix.blob.Load(); blob != nil {
		return *blob
	}
	return nil
}

// SetBlob replaces them with a copy.
func (ix *Index) SetBlob(blob []byte) { ix.blob.Store(new(bytes.Clone(blob))) }

// extraSections is for the writer.
func (ix *Index) extraSections() (sections []indexfile.Section) {
	if rows := ix.upkeep.rowsTowardsDeadline(); rows > 0 {
		sections = append(sections, engine.Optional(overdueSection, indexfile.EncodeWords([]any{&rows})))
	}
	if blob := ix.Blob(); len(blob) > 0 {
		sections = append(sections, engine.Optional(blobSection, blob))
	}
	return sections
}

func readBlob(file *indexfile.Reader) (blob arena.Array[byte]) {
	if size := file.SizeOf(blobSection, engine.SectionVersion); size > 0 {
		indexfile.Array(file, blobSection, engine.SectionVersion, int(size), &blob)
	}
	return blob
}

func readOverdueRows(file *indexfile.Reader) (rows int) {
	if file.Has(overdueSection, engine.SectionVersion) {
		file.Words(overdueSection, engine.SectionVersion, []any{&rows})
	}
	return min(max(rows, 0), MaxVectors)
}
