package core

import (
	"errors"
	"fmt"

	"annpar/core/engine"
	"annpar/core/fault"
	"annpar/core/graphindex"
	"annpar/core/indexfile"
	"annpar/core/ivfindex"
	"annpar/core/ivfindex/lists"
	"annpar/core/parallel"
)

// This file has every switch on the kind of an index, and config.go those on the kind of a Config. All other code goes through engine.Kind.

// fileKinds are those that Load takes.
var fileKinds = []string{graphindex.HNSWFile, graphindex.NSGFile, ivfindex.File}

func (s *state) kind() engine.Kind {
	if s.isIVF {
		return &s.ivf
	}
	return &s.graph
}

// newState makes an empty state, and the workspace for its writer.
func newState(c Config) (*state, engine.Workspace, error) {
	s := &state{isIVF: c.IVF != nil}
	s.base.Dim = c.Dim
	s.base.Metric = c.Metric
	s.base.Seed = c.Seed
	if !s.isIVF {
		s.graph = graphindex.New(&s.base, c.graphSettings())
		return s, graphindex.NewWorkspace(), nil
	}
	s.ivf.Settings = *c.IVF
	device, err := openDevice(*c.IVF, c.OpenGPU)
	if err != nil {
		return nil, nil, err
	}
	return s, ivfindex.NewWorkspace(device), nil
}

// newIVFIndex makes an empty index that takes over a device, which it does not check.
func newIVFIndex(c IVFConfig, device lists.Device) *Index {
	s := &state{isIVF: true, ivf: ivfindex.Index{Settings: c}}
	return newIndex(s, ivfindex.NewWorkspace(device))
}

// stateFor makes an empty state for a file to be read into.
func stateFor(file *indexfile.Reader, options LoadOptions) (*state, error) {
	s := &state{isIVF: file.Kind == ivfindex.File}
	wantsGPU := options.Device != nil && *options.Device != CPU
	if !s.isIVF && (wantsGPU || options.PoolBytes != 0) {
		return nil, Invalid("the file holds a graph index, which runs on the CPU and has no pool")
	}
	return s, nil
}

// openLoaded makes the workspace for a state that was read from a file. It fills an IVF index's lists on their device.
func (s *state) openLoaded(file *indexfile.Reader, options LoadOptions, budget parallel.Budget) (engine.Workspace, error) {
	if !s.isIVF {
		return graphindex.NewWorkspace(), nil
	}
	s.ivf.Settings = options.override(s.ivf.Settings)
	if err := s.ivf.Settings.Check(); err != nil {
		return nil, err
	}
	device, err := openDevice(s.ivf.Settings, options.OpenGPU)
	if errors.Is(err, ErrDevice) && options.Device == nil {
		return nil, fmt.Errorf(`%w. The index was saved from a GPU; load it with device="cpu" to do without`, err)
	}
	if err != nil {
		return nil, err
	}
	if err := s.ivf.Fill(&s.base, file, device, budget); err != nil {
		device.Close()
		return nil, err
	}
	return ivfindex.NewWorkspace(device), nil
}

// workspaceInChild makes the workspace for a state that a forked child has inherited.
func (s *state) workspaceInChild() (engine.Workspace, error) {
	if !s.isIVF {
		return graphindex.NewWorkspace(), nil
	}
	if s.ivf.Settings.Device != CPU {
		return nil, fault.New(ErrDevice, `CUDA cannot be used after a fork; start processes with the "spawn" method`)
	}
	return ivfindex.NewWorkspace(lists.Host{Limit: s.ivf.Settings.PoolBytes}), nil
}

// describeKind fills in what depends on the kind.
func (s *state) describeKind(stats *Stats) {
	if s.isIVF {
		stats.IVF = new(s.ivf.Settings)
		stats.Lists = s.ivf.Stats(&s.base)
		return
	}
	settings := s.graph.Settings(&s.base)
	stats.Degree = settings.Degree
	stats.EfConstruction = settings.EfConstruction
	stats.NSG = settings.NSG
	stats.Codes = &settings.Coding
	stats.Element = settings.Element
	stats.Graph = s.graph.Stats(&s.base)
}

// checkEffortSetting refuses the other kind's way of setting the effort by hand.
func (s *state) checkEffortSetting(options *SearchOptions) error {
	if s.isIVF && options.Ef > 0 || !s.isIVF && options.Probes > 0 {
		return Invalid("ef is for a graph index, and probes for an IVF index")
	}
	return nil
}

// train makes some pending rows the sample for an IVF index's centroids.
func (s *state) train(t *engine.Txn, rows engine.Pending) error {
	if !s.isIVF {
		return Invalid("a graph index needs no training")
	}
	return s.ivf.Train(t, rows)
}
