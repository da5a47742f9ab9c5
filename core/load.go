package core

import (
	"cmp"
	"errors"
	"io"
	"os"

	"annpar/core/engine"
	"annpar/core/fault"
	"annpar/core/indexfile"
)

// LoadOptions say how an index is loaded. The zero value loads it as it was saved.
type LoadOptions struct {
	WriteOptions
	// Device and PoolBytes take the place of an IVF index's own, if they are set.
	Device    *Device
	PoolBytes int64
	// OpenGPU is needed for an index on a GPU.
	OpenGPU OpenGPU
}

// override applies the options to the settings of a file.
func (o LoadOptions) override(saved IVFConfig) IVFConfig {
	if o.Device != nil {
		if (*o.Device == CPU) != (saved.Device == CPU) {
			saved.PoolBytes = 0 // entries have another size there
		}
		saved.Device = *o.Device
	}
	saved.PoolBytes = cmp.Or(o.PoolBytes, saved.PoolBytes)
	return saved
}

// Load reads a saved index of some bytes, and verifies its checksums and its structure.
func Load(source io.ReaderAt, size int64, options LoadOptions) (*Index, error) {
	return loadSource(indexfile.Source{ReaderAt: source, Size: size}, options)
}

// LoadFile is Load for an open file. If mapped is set, the file's large sections are mapped,
// and calls on the index should go through the Guard of its Mapping.
func LoadFile(file *os.File, mapped bool, options LoadOptions) (*Index, error) {
	source, err := indexfile.FileSource(file, mapped)
	if err != nil {
		return nil, err
	}
	var ix *Index
	err = fault.Guard(func() (err error) {
		ix, err = loadSource(source, options)
		return err
	})
	if changed := source.Mapping.Check(); changed != nil { // which would explain any other error
		err = changed
	}
	if err != nil {
		source.Mapping.Close()
		if ix != nil {
			ix.Close()
		}
		return nil, err
	}
	ix.mapping = source.Mapping
	return ix, nil
}

// loadSource also makes anew the optional sections that it cannot read.
func loadSource(source indexfile.Source, options LoadOptions) (*Index, error) {
	if err := checkProcessor(); err != nil {
		return nil, err
	}
	budget := options.budget()
	file, err := indexfile.Open(source, fileKinds, budget)
	if err != nil {
		return nil, err
	}
	s, err := stateFor(file, options)
	if err != nil {
		return nil, err
	}
	defer s.release()
	blob := readBlob(file)
	defer blob.Release()
	overdueRows := readOverdueRows(file)

	err = s.kind().Read(&s.base, file, budget)
	if errors.Is(err, ErrInvalid) || errors.Is(err, engine.ErrUnsound) {
		return nil, indexfile.Corrupt("its checksums match, but %v", err)
	}
	if err != nil {
		return nil, err
	}
	workspace, err := s.openLoaded(file, options, budget)
	if err != nil {
		return nil, err
	}
	ix := newIndex(s, workspace)
	ix.SetBlob(blob.Items)
	ix.upkeep.overdueRows = overdueRows

	lacksCalibration := s.base.IsCalibratable() && s.base.Calibration.Size == 0
	if lacksCalibration || s.kind().IsIncomplete(&s.base) {
		if err := ix.KeepUp(options.WriteOptions); err != nil {
			ix.Close()
			return nil, err
		}
	}
	return ix, nil
}
