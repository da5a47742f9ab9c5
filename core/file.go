package core

import (
	"cmp"
	"errors"

	"annpar/core/arena"
	"annpar/core/indexfile"
	"annpar/core/ivfindex/lists"
	"annpar/core/parallel"
	"annpar/core/simd"
	"annpar/core/store"
)

const sectionVersion = 1

const hnswKind, nsgKind, ivfKind = "hnsw", "nsg", "ivf"

func (s *state) fileKind() string {
	switch {
	case s.isIVF:
		return ivfKind
	case s.Graph.NSG:
		return nsgKind
	}
	return hnswKind
}

func required(name string, data []byte) indexfile.Section {
	return indexfile.Section{Name: name, Version: sectionVersion, Data: data}
}

func optional(name string, data []byte) indexfile.Section {
	return indexfile.Section{Name: name, Version: sectionVersion, Optional: true, Data: data}
}

// storeSections are those that every kind of index has.
func (s *state) storeSections(scalars func(tuningRows *int) []any) []indexfile.Section {
	tuningRows := len(s.tuning.Items) / max(s.Dim, 1)
	return []indexfile.Section{
		required("index", indexfile.EncodeWords(scalars(&tuningRows))),
		required("records", arena.AsBytes(s.Records.Items[:s.Count])),
		required("vectors", s.Rows.Items[:s.Count*s.RowBytes()]),
		required("scales", arena.AsBytes(s.Scales.Items[:s.scaleCount()])),
		required("tuning", arena.AsBytes(s.tuning.Items)),
		optional("profile", indexfile.Encode(s.profile)),
	}
}

func (s *state) scaleCount() int {
	if s.Metric == store.L2 {
		return 0
	}
	return s.Count
}

// LoadOptions say how an index is loaded.
type LoadOptions struct {
	WriteOptions
	// Device and PoolBytes take the place of an IVF index's own, if they are set.
	Device    *Device
	PoolBytes int64
	OpenGPU   OpenGPU
}

// Load reads a saved index, and verifies its checksums and its structure. It rebuilds the optional sections that it cannot read.
func Load(source indexfile.Source, options LoadOptions) (*Index, error) {
	if _, err := simd.Level(); err != nil {
		return nil, Invalid("%v", err)
	}
	budget := parallel.Budget{Threads: allowedThreads(options.Threads), Progress: options.Progress}
	file, err := indexfile.Open(source, []string{hnswKind, nsgKind, ivfKind}, budget)
	if err != nil {
		return nil, err
	}
	s := &state{isIVF: file.Kind == ivfKind}
	defer s.release()
	if !s.isIVF && (options.Device != nil && *options.Device != CPU || options.PoolBytes != 0) {
		return nil, Invalid("the file holds a graph index, which runs on the CPU and has no pool")
	}
	blob := readBlob(file)
	defer blob.Release()
	overdue := readOverdue(file)
	if err := s.structure().read(s, file, budget); err != nil {
		if errors.Is(err, ErrInvalid) || errors.Is(err, errUnsound) {
			err = indexfile.Corrupt("its checksums match, but %v", err)
		}
		return nil, err
	}
	var device lists.Device
	if s.isIVF {
		if device, err = s.unpack(options, budget); err != nil {
			return nil, err
		}
		s.distrustCentroids(file)
	}
	ix := newIndex(s, device)
	ix.SetBlob(blob.Items)
	ix.overdue = overdue
	if s.Live > 0 && s.lacksCodes() || s.Live >= minCalibrated && s.calibration.Size == 0 || s.lacksProfile() {
		if err := ix.KeepUp(options.WriteOptions); err != nil {
			ix.Close()
			return nil, err
		}
	}
	return ix, nil
}

// readStore reads what storeSections wrote.
func (s *state) readStore(file *indexfile.Reader, scalars func(tuningRows *int) []any) error {
	var tuningRows int
	if file.Words("index", sectionVersion, scalars(&tuningRows)); file.Err() != nil {
		return file.Err()
	}
	limit := min(s.Dim, 1) * MaxVectors
	err := cmp.Or(
		s.config().check(), checkRange("the number of slots", s.Count, 0, limit),
		checkRange("the number of tuning queries", tuningRows, 0, min(limit, maxSamples)),
	)
	if err != nil {
		return err
	}
	indexfile.Array(file, "records", sectionVersion, s.Count, &s.Records)
	indexfile.Array(file, "vectors", sectionVersion, s.Count*s.RowBytes(), &s.Rows)
	indexfile.Array(file, "scales", sectionVersion, s.scaleCount(), &s.Scales)
	indexfile.Array(file, "tuning", sectionVersion, tuningRows*s.Dim, &s.tuning)
	if file.Has("profile", sectionVersion) {
		file.Value("profile", sectionVersion, &s.profile)
	}
	return file.Err()
}

// finishReading verifies the rest of the file and the store, and makes the table of ids.
func (s *state) finishReading(file *indexfile.Reader, budget parallel.Budget) error {
	if err := cmp.Or(file.Finish(), s.Store.Grow(len(s.Records.Items))); err != nil {
		return err
	}
	if err := s.checkStore(budget); err != nil || s.Count == 0 {
		return err
	}
	return unsound(s.RebuildIDs(0, budget.Progress))
}
