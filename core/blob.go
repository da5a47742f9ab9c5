package core

import (
	"bytes"

	"annpar/core/arena"
	"annpar/core/indexfile"
)

// Blob returns the caller's own bytes, which are saved and loaded with the index. They must not be changed.
func (ix *Index) Blob() []byte {
	if blob := ix.blob.Load(); blob != nil {
		return *blob
	}
	return nil
}

// SetBlob replaces them with a copy.
func (ix *Index) SetBlob(blob []byte) { ix.blob.Store(new(bytes.Clone(blob))) }

func (ix *Index) blobSections() []indexfile.Section {
	if blob := ix.Blob(); len(blob) > 0 {
		return []indexfile.Section{optional("blob", blob)}
	}
	return nil
}

func readBlob(file *indexfile.Reader) (blob arena.Array[byte]) {
	if size := file.SizeOf("blob", sectionVersion); size > 0 {
		indexfile.Array(file, "blob", sectionVersion, int(size), &blob)
	}
	return blob
}
