package core

import (
	"cmp"

	"annpar/core/engine"
	"annpar/core/graphindex"
	"annpar/core/ivfindex"
	"annpar/core/simd"
	"annpar/core/store"
)

// Limits on an index.
const (
	MaxDim     = store.MaxDim
	MaxVectors = engine.MaxVectors
)

// These stand in for the zero values of a Config.
const (
	DefaultDegree         = 32
	DefaultEfConstruction = 200
	DefaultStreams        = 32
)

// A Metric is how distances are measured.
type Metric = store.Metric

const (
	L2           = store.L2           // the squared Euclidean distance
	Cosine       = store.Cosine       // 1 less the cosine
	InnerProduct = store.InnerProduct // 1 less the dot product
)

// A Coding is what the walks of a graph index read.
type Coding = graphindex.Coding

const (
	NoCodes     = graphindex.NoCodes
	ByteCodes   = graphindex.ByteCodes
	NibbleCodes = graphindex.NibbleCodes
	BitCodes    = graphindex.BitCodes
	AutoCodes   = graphindex.AutoCodes
)

// IVFConfig holds the settings of an IVF index. Its zero value is one on the CPU.
type IVFConfig = ivfindex.Settings

// A Device is the CPU, or one more than the number of a GPU.
type Device = ivfindex.Device

// CPU is the default device.
const CPU = ivfindex.CPU

// Config holds the settings that are fixed for the life of an index. The zero Config is an HNSW graph under L2.
type Config struct {
	Dim    int // 0 takes it from the first add
	Metric Metric
	Seed   uint64

	// These are for a graph index.
	Degree         int
	EfConstruction int
	NSG            bool         // and else HNSW
	Codes          *Coding      // nil is AutoCodes
	Element        simd.Element // of the stored vectors

	// IVF makes it an IVF index.
	IVF *IVFConfig
	// OpenGPU is needed if that is on a GPU.
	OpenGPU OpenGPU
}

// withDefaults fills in the zero values that stand for a default.
func (c Config) withDefaults() Config {
	if c.IVF != nil {
		ivf := *c.IVF
		ivf.Streams = cmp.Or(ivf.Streams, DefaultStreams)
		c.IVF = &ivf
		return c
	}
	c.Degree = cmp.Or(c.Degree, DefaultDegree)
	c.EfConstruction = cmp.Or(c.EfConstruction, DefaultEfConstruction)
	return c
}

// CheckExplicit refuses what New would, and also a Degree, EfConstruction or Streams of 0. It is for settings that a user has typed.
func (c Config) CheckExplicit() error {
	if err := engine.CheckSpace(c.Dim, c.Metric); err != nil {
		return err
	}
	if c.IVF != nil {
		return c.IVF.Check()
	}
	return c.graphSettings().Check()
}

func (c Config) graphSettings() graphindex.Settings {
	s := graphindex.Settings{Degree: c.Degree, EfConstruction: c.EfConstruction, NSG: c.NSG, Coding: AutoCodes, Element: c.Element}
	if c.Codes != nil {
		s.Coding = *c.Codes
	}
	return s
}
