package core

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"annpar/core/indexfile"
	"annpar/core/internal/sample"
	"annpar/core/simd"
	"annpar/core/store"
)

func save(t testing.TB, ix *Index) []byte {
	t.Helper()
	var file bytes.Buffer
	if _, err := ix.Save(&file, SaveOptions{}); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func tryLoad(file []byte) (*Index, error) {
	return Load(bytes.NewReader(file), int64(len(file)), LoadOptions{})
}

func load(t testing.TB, file []byte) *Index {
	t.Helper()
	ix, err := tryLoad(file)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(ix.Close)
	return ix
}

// wornIndex has free slots, and is halfway through a sweep.
func wornIndex(t testing.TB, rows int) *Index {
	return wear(t, emptyIndex(t, store.InnerProduct), rows)
}

// wornSketch is such an NSG of float16.
func wornSketch(t testing.TB, codes Coding) *Index {
	ix, err := New(Config{Degree: 8, EfConstruction: 16, NSG: true, Codes: new(codes), Element: simd.Float16})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(ix.Close)
	return wear(t, ix, 100)
}

func wear(t testing.TB, ix *Index, rows int) *Index {
	add(t, ix, sample.Vectors(1, rows, dim), rows, 0)
	if err := ix.Tune(sample.Vectors(2, 3, dim), dim, WriteOptions{}); err != nil {
		t.Fatal(err)
	}
	for id := int64(0); ix.current.Load().base.Free == 0 || ix.current.Load().base.Cursor == 0; id++ {
		remove(t, ix, []int64{id})
	}
	return ix
}

// wornLists have free slots, and outliers.
func wornLists(t testing.TB) *Index {
	ix := emptyLists(t, store.InnerProduct, true)
	values := sample.Vectors(1, 200, dim)
	values[len(values)-1] = 1000
	add(t, ix, values, 190, 0)
	if err := ix.Tune(sample.Vectors(2, 3, dim), dim, WriteOptions{}); err != nil {
		t.Fatal(err)
	}
	remove(t, ix, span(0, 20))
	return ix
}

// rewritten saves an index with changed sections, and checksums that match them.
func rewritten(ix *Index, change func([]indexfile.Section) []indexfile.Section) []byte {
	var file bytes.Buffer
	s := &ix.current.Load().state
	_ = indexfile.Write(&file, s.kind().FileKind(), change(s.kind().Sections(&s.base)), nil)
	return file.Bytes()
}

func TestALoadedIndexGoesOnAsTheSavedOneDoes(t *testing.T) {
	t.Parallel()
	ix := wornIndex(t, 1400)
	twin := load(t, save(t, ix))
	for _, each := range []*Index{ix, twin} {
		upsert(t, each, sample.Vectors(3, 100, dim), span(500, 600))
		add(t, each, sample.Vectors(4, 100, dim), 7, 0)
	}
	if check(t, twin); !bytes.Equal(save(t, twin), save(t, ix)) {
		t.Error("the two have come apart")
	}
}

func TestOptionalSectionsAreRebuiltOrPassedOver(t *testing.T) {
	t.Parallel()
	ix, query := wornIndex(t, 1400), sample.Vectors(5, 1, dim)
	withExtra := func(optional bool) []byte {
		return rewritten(ix, func(sections []indexfile.Section) []indexfile.Section {
			for i := range sections {
				if sections[i].Optional {
					sections[i].Version++
				}
			}
			return append(sections, indexfile.Section{Name: "unknown", Version: 1, Optional: optional, Data: []byte("news")})
		})
	}
	rebuilt := load(t, withExtra(true))
	check(t, rebuilt)
	options := SearchOptions{K: 5, Ef: 300}
	if g := rebuilt.current.Load(); !g.base.Codes.Ready() || g.base.Calibration.Size == 0 || !slices.Equal(find(t, rebuilt, query, options).IDs, find(t, ix, query, options).IDs) {
		t.Error("the codes or the calibration were not rebuilt")
	}
	if _, err := tryLoad(withExtra(false)); !errors.Is(err, ErrCorrupt) || !strings.Contains(err.Error(), "newer") {
		t.Errorf("an unknown section that is required gave %v", err)
	}
}

func TestTheBlobIsSavedAndVerified(t *testing.T) {
	t.Parallel()
	ix := wornIndex(t, 200)
	without := save(t, ix)
	ix.SetBlob([]byte("offsets"))
	saved := save(t, ix)
	if blob := load(t, saved).Blob(); string(blob) != "offsets" {
		t.Errorf("the blob came back as %q", blob)
	}
	if _, err := tryLoad(bytes.Replace(saved, []byte("offsets"), []byte("offsetz"), 1)); !errors.Is(err, ErrCorrupt) {
		t.Errorf("a damaged blob gave %v", err)
	}
	if ix.SetBlob(nil); !bytes.Equal(save(t, ix), without) {
		t.Error("an empty blob is in the file")
	}
}

func TestAGridWithNoDimensionIsRefused(t *testing.T) {
	t.Parallel()
	var step, reach, since, misfits int
	grid := indexfile.EncodeWords([]any{&step, &reach, new(1000), &since, &misfits})
	_, err := tryLoad(rewritten(emptyIndex(t, store.L2), func(sections []indexfile.Section) []indexfile.Section {
		return append(sections,
			indexfile.Section{Name: "grid", Version: 1, Data: grid},
			indexfile.Section{Name: "grid origin", Version: 1}, indexfile.Section{Name: "codes", Version: 1})
	}))
	if !errors.Is(err, ErrCorrupt) {
		t.Error(err)
	}
}

func TestLinksThatABuildCannotTakeAreRefused(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*generation){
		"a repeated link":    func(g *generation) { links := g.graph.Graph.Links(0, 5); links[len(links)-1] = links[0] },
		"an NSG with levels": func(g *generation) { g.graph.Graph.NSG = true },
	} {
		ix := emptyIndex(t, store.L2)
		add(t, ix, sample.Vectors(1, 200, dim), 200, 0)
		spoil(ix.current.Load())
		if _, err := tryLoad(save(t, ix)); !errors.Is(err, ErrCorrupt) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func TestEveryByteIsChecked(t *testing.T) {
	t.Parallel()
	ix := emptyIndex(t, store.Cosine)
	add(t, ix, sample.Vectors(1, 5, dim), 5, 0)
	file := save(t, ix)
	for i := range file {
		file[i] ^= 1 << (i % 8)
		if _, err := tryLoad(file); !errors.Is(err, ErrCorrupt) {
			t.Fatalf("a flip in byte %d gave %v", i, err)
		}
		file[i] ^= 1 << (i % 8)
		if _, err := tryLoad(file[:i]); !errors.Is(err, ErrCorrupt) {
			t.Fatalf("a cut at byte %d gave %v", i, err)
		}
	}
}

// refusedOrSound demands that a file is refused as corrupt, or gives an index that works.
func refusedOrSound(t *testing.T, file []byte) {
	ix, err := tryLoad(file)
	if err != nil {
		// A sound file may ask for a GPU, or for too small a pool.
		if !errors.Is(err, ErrCorrupt) && !errors.Is(err, ErrDevice) && !errors.Is(err, ErrPoolFull) {
			t.Fatal(err)
		}
		return
	}
	defer ix.Close()
	stats, _ := ix.Stats()
	if stats.Dim != dim || stats.EfConstruction > 1000 || stats.IVF != nil && stats.IVF.PoolBytes > 0 {
		return
	}
	values := sample.Vectors(3, 30, dim)
	if ix.current.Load().base.Element.Size() == 1 {
		return
	}
	if ix.current.Load().isIVF {
		find(t, ix, values[:dim], SearchOptions{K: 5, Probes: 2})
	} else {
		find(t, ix, values[:dim], SearchOptions{K: 5, Ef: 20})
	}
	remove(t, ix, span(40, 45))
	upsert(t, ix, values, span(50, 80))
	if err := ix.Compact(WriteOptions{}); err != nil {
		t.Fatal(err)
	}
	check(t, load(t, save(t, ix)))
}

func FuzzContainer(f *testing.F) {
	f.Add(save(f, emptyIndex(f, store.L2)))
	f.Add(save(f, wornIndex(f, 100)))
	f.Add(save(f, wornLists(f)))
	f.Fuzz(refusedOrSound)
}

// FuzzSections gets past the checksums, as a faulty writer would.
func FuzzSections(f *testing.F) {
	indexes, random := []*Index{wornIndex(f, 100), wornLists(f), wornSketch(f, NibbleCodes), wornSketch(f, BitCodes)}, rand.New(rand.NewPCG(1, 1))
	for range 1000 {
		f.Add(uint8(random.Uint32()), random.Uint32()>>random.IntN(32), []byte{byte(random.Uint32() >> (24 + random.IntN(8)))})
	}
	f.Fuzz(func(t *testing.T, section uint8, offset uint32, patch []byte) {
		refusedOrSound(t, rewritten(indexes[section%4], func(sections []indexfile.Section) []indexfile.Section {
			data := &sections[int(section/4)%len(sections)].Data
			*data = slices.Clone(*data)
			copy((*data)[int(offset)%max(len(*data), 1):], patch)
			return sections
		}))
	})
}
