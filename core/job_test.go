package core

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"annpar/core/engine"
	"annpar/core/internal/sample"
	"annpar/core/store"
)

// A stream makes small writes to an index and to a map.
type stream struct {
	t       *testing.T
	ix      *Index
	vectors map[int64][]float32
	random  *rand.Rand
	options WriteOptions
	// published counts the jobs by name.
	published map[string]int
}

func newStream(t *testing.T, config Config, size int) *stream {
	ix, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(ix.Close)
	s := &stream{t: t, ix: ix, vectors: map[int64][]float32{}, random: rand.New(rand.NewPCG(1, 2)), published: map[string]int{}}
	values := sample.Vectors(1, size, dim)
	add(t, ix, values, size, 0)
	for id := range size {
		s.vectors[int64(id)] = values[id*dim:][:dim]
	}
	return s
}

var streamConfigs = map[string]Config{
	"graph":  {Degree: 12, EfConstruction: 24},
	"sketch": {Metric: store.Cosine, Degree: 12, EfConstruction: 24, NSG: true, Codes: new(NibbleCodes)},
	"lists":  {Metric: store.InnerProduct, IVF: &IVFConfig{Streams: 1}},
}

func eachStream(t *testing.T, test func(t *testing.T, config Config)) {
	for name, config := range streamConfigs {
		t.Run(name, func(t *testing.T) { test(t, config) })
	}
}

// write makes one change, and does what that has put off.
func (s *stream) write(change func() error) {
	s.t.Helper()
	before := s.ix.upkeep.job
	err := change()
	if err == nil && s.options.Progress.HasPutOff() {
		err = s.ix.KeepUp(s.options)
	}
	if err != nil {
		s.t.Fatal(err)
	}
	if before != nil && s.ix.upkeep.job != before {
		s.published[before.task.Schedule.Name]++
	}
}

// upsert moves the new vectors away from the first ones by some drift.
func (s *stream) upsert(ids []int64, drift float32) {
	values := sample.Vectors(s.random.Uint64(), len(ids), dim)
	for i := range values {
		values[i] += drift
	}
	for i, id := range ids {
		s.vectors[id] = values[i*dim:][:dim]
	}
	s.write(func() error { return addBatch(s.ix, values, Batch{len(ids), dim, ids, true}, s.options) })
}

func (s *stream) remove(ids []int64) {
	for _, id := range ids {
		delete(s.vectors, id)
	}
	s.write(func() error {
		_, err := s.ix.Remove(ids, s.options)
		return err
	})
}

// churn makes an index of 1,200 vectors drift, grow and shrink. It calls pause after each write.
func (s *stream) churn(pause func()) {
	for step := range 420 {
		s.upsert(span(1200+4*step, 1204+4*step), float32(step)/40)
		pause()
		start := s.random.IntN(1200 + 4*step)
		s.upsert(span(start, start+1+s.random.IntN(3)), float32(step)/40)
		pause()
	}
	for step := range 220 {
		s.remove(span(6*step, 6*step+6))
		pause()
		if step%3 == 0 {
			s.upsert(span(6*step, 6*step+1), 10)
		}
	}
}

// expect compares an index with some vectors.
func expect(t *testing.T, ix *Index, vectors map[int64][]float32) {
	t.Helper()
	check(t, ix)
	if stats, _ := ix.Stats(); stats.Count != len(vectors) {
		t.Fatalf("it has %d vectors, not %d", stats.Count, len(vectors))
	}
	stored := make([]float32, dim)
	for id, vector := range vectors {
		if err := ix.Get([]int64{id}, dim, stored); err != nil || !slices.Equal(stored, vector) {
			t.Fatalf("id %d has another vector (%v)", id, err)
		}
	}
}

func TestJobsLoseNoWrite(t *testing.T) {
	t.Parallel()
	wanted := map[bool][]string{
		false: {"spot check", "calibration", "refitting", "compaction"},
		true:  {"spot check", "retraining", "compaction"},
	}
	eachStream(t, func(t *testing.T, config Config) {
		s, jobs := newStream(t, config, 1200), 0
		s.churn(func() {
			if count := s.published["compaction"] + s.published["retraining"] + s.published["refitting"]; count > jobs {
				jobs = count
				expect(t, s.ix, s.vectors)
			}
		})
		expect(t, s.ix, s.vectors)
		expect(t, load(t, save(t, s.ix)), s.vectors)
		for _, name := range wanted[config.IVF != nil] {
			if s.published[name] == 0 {
				t.Errorf("no %s among %v", name, s.published)
			}
		}
	})
}

func TestJobsGiveTheSameIndexHoweverLongTheyTake(t *testing.T) {
	t.Parallel()
	eachStream(t, func(t *testing.T, config Config) {
		hasty, patient := newStream(t, config, 1200), newStream(t, config, 1200)
		hasty.options = WriteOptions{Threads: 1, Progress: &Progress{Brief: 1}}
		hasty.churn(func() {})
		patient.churn(func() {
			if j := patient.ix.upkeep.job; j != nil {
				<-j.snapshot.use.ended
			}
		})
		if !bytes.Equal(save(t, hasty.ix), save(t, patient.ix)) {
			t.Error("the files differ")
		}
	})
}

// plantJob makes a job due that does not end before it is told its outcome, or cancelled.
func plantJob(s *stream) (outcome chan error, attempts *int) {
	outcome, attempts = make(chan error, 1), new(int)
	wait := func(txn *engine.Txn) error {
		*attempts++
		for txn.Budget.Err() == nil {
			select {
			case err := <-outcome:
				return err
			case <-time.After(time.Millisecond):
			}
		}
		return txn.Budget.Err()
	}
	always := func(*engine.Txn) bool { return true }
	s.ix.upkeep.setTasks([]engine.Task{{IsDue: always, Do: wait, Schedule: &engine.Schedule{Name: "planted", Divisor: 200}}})
	return outcome, attempts
}

func TestABriefWriteDoesNotWaitForAJobThatIsDue(t *testing.T) {
	s := newStream(t, streamConfigs["graph"], 1200)
	outcome, _ := plantJob(s)
	brief := WriteOptions{Progress: &Progress{Brief: 1}}
	for id := range 8 {
		if _, err := s.ix.Remove(span(id, id+1), brief); err != nil {
			t.Fatal(err)
		}
	}
	if stats, _ := s.ix.Stats(); !brief.Progress.HasPutOff() || stats.Upkeep != "planted" || stats.Count != 1192 {
		t.Fatalf("put off: %v; %+v", brief.Progress.HasPutOff(), stats)
	}

	cancelled := WriteOptions{Progress: new(Progress)}
	time.AfterFunc(5*time.Millisecond, func() { cancelled.Progress.Cancel.Store(1) })
	first := s.ix.upkeep.job
	if err := s.ix.KeepUp(cancelled); err != ErrCancelled || s.ix.upkeep.job != first {
		t.Fatalf("a cancelled wait gave %v, or ended the job", err)
	}
	outcome <- nil
	if err := s.ix.KeepUp(brief); err != nil || s.ix.upkeep.job == first {
		t.Errorf("the job was not published (%v)", err)
	}
}

func TestAChoreThatLacksMemoryAsAJobIsDoneInAWrite(t *testing.T) {
	s := newStream(t, streamConfigs["lists"], 1200)
	outcome, attempts := plantJob(s)
	outcome <- ErrNoMemory
	s.remove(span(0, 1))
	for id := 1; s.ix.upkeep.job != nil; id++ {
		s.remove(span(id, id+1))
	}
	if stats, _ := s.ix.Stats(); !stats.UpkeepLacksMemory || stats.Upkeep != "" {
		t.Fatalf("after the failure: %+v", stats)
	}
	outcome <- nil
	s.remove(span(100, 101))
	if stats, _ := s.ix.Stats(); stats.UpkeepLacksMemory || stats.Upkeep != "" || *attempts != 2 {
		t.Errorf("after %d attempts: %+v", *attempts, stats)
	}
}

func TestAJobsFailureReachesAWrite(t *testing.T) {
	s := newStream(t, streamConfigs["lists"], 1200)
	outcome, _ := plantJob(s)
	outcome <- ErrDevice
	var err error
	for id := 0; id < 10 && err == nil; id++ {
		_, err = s.ix.Remove(span(id, id+1), WriteOptions{})
	}
	if !errors.Is(err, ErrDevice) {
		t.Errorf("the writes gave %v", err)
	}
}

func TestALargeWriteOrHaltEndsAJob(t *testing.T) {
	s := newStream(t, streamConfigs["graph"], 1200)
	usual := s.ix.upkeep.tasks
	plantJob(s)
	s.remove(span(0, 1))
	HaltUpkeep()
	if !s.ix.upkeep.job.snapshot.use.hasEnded() {
		t.Error("a halted job runs on")
	}
	for id := range 7 {
		s.remove(span(id, id+1))
	}
	s.ix.upkeep.setTasks(usual)
	s.remove(span(100, 200))
	if stats, _ := s.ix.Stats(); stats.Upkeep != "" {
		t.Errorf("%s is left", stats.Upkeep)
	}
}

func TestJobsLeakNothing(t *testing.T) {
	eachStream(t, func(t *testing.T, config Config) {
		life := func() {
			s := newStream(t, config, 1200)
			for id := 5000; s.published["calibration"]+s.published["retraining"] == 0 || s.ix.upkeep.job == nil; id += 8 {
				s.upsert(span(id, id+8), float32(id-5000)/100)
			}
			s.ix.Close()
		}
		const lives = 4
		life() // which leaves the working memory that indexes share
		before := regionsInUse()
		for range lives {
			life()
		}
		if more := regionsInUse() - before; more >= lives {
			t.Errorf("%d more regions are in use", more)
		}
	})
}

func TestALongVectorIsFoundAtOnceUnderInnerProduct(t *testing.T) {
	t.Parallel()
	s := newStream(t, Config{Metric: store.InnerProduct, Degree: 12, EfConstruction: 24, Codes: new(ByteCodes)}, 1200)
	for id := range 20 {
		s.upsert(span(2000+id, 2001+id), float32(10+10*id))
		if misfits := s.ix.current.Load().base.Codes.Misfits; misfits > 0 {
			t.Fatalf("%d vectors lie off the grid", misfits)
		}
		if found := find(t, s.ix, slices.Repeat([]float32{1}, dim), SearchOptions{K: 1, Ef: 20}); found.IDs[0] != int64(2000+id) {
			t.Fatalf("the longest vector is %d, but the search found %d", 2000+id, found.IDs[0])
		}
	}
}

func TestAnIndexThatIsLoadedForEachWriteGetsItsUpkeep(t *testing.T) {
	t.Parallel()
	eachStream(t, func(t *testing.T, config Config) {
		s := newStream(t, config, 1200)
		for id := 1200; id < 2100; id += 15 {
			s.upsert(span(id, id+15), 0)
			file := save(t, s.ix)
			s.ix.Close()
			s.ix = load(t, file)
		}
		if size := s.ix.current.Load().base.Calibration.Size; size < 1800 {
			t.Errorf("it was last calibrated at %d vectors", size)
		}
	})
}

func TestEndlessRetrainingLeavesRoomForCalibration(t *testing.T) {
	t.Parallel()
	s := newStream(t, Config{IVF: &IVFConfig{Streams: 1}}, 4000)
	for id := 4000; id < 10000; id += 20 {
		s.upsert(span(id, id+20), float32(id-4000)/100)
	}
	if size := s.ix.current.Load().base.Calibration.Size; size < 5500 || s.published["retraining"] < 3 {
		t.Errorf("after %v it was last calibrated at %d vectors", s.published, size)
	}
}

func TestDelaysAreEvenAndOutlastAnyJob(t *testing.T) {
	rows, sum := engine.Calibrating.RowsAllowed(1_000_000), time.Duration(0)
	for row := range rows {
		delay := delayAt(float64(row) / float64(rows))
		if delay > longestDelay || sum > time.Second/10 && delay > sum/1000 {
			t.Fatalf("a row is delayed by %v, after %v in all", delay, sum)
		}
		sum += delay
	}
	if sum < time.Minute {
		t.Errorf("the delays add up to %v", sum)
	}
}

// A gate is a file that takes no byte until it is opened.
type gate struct {
	bytes.Buffer
	open chan struct{}
}

func (g *gate) Write(data []byte) (int, error) {
	<-g.open
	return g.Buffer.Write(data)
}

// beginSave returns once the save has its snapshot. Its file is whole once end has returned.
func beginSave(t *testing.T, ix *Index) (file *gate, end func()) {
	file = &gate{open: make(chan struct{})}
	progress, outcome := new(Progress), make(chan error)
	go func() {
		_, err := ix.Save(file, SaveOptions{Progress: progress})
		outcome <- err
	}()
	for progress.Done.Load() == 0 {
		time.Sleep(10 * time.Microsecond)
	}
	return file, func() {
		close(file.open)
		if err := <-outcome; err != nil {
			t.Fatal(err)
		}
	}
}

func TestASaveHoldsItsSnapshotWhileWritesGoOn(t *testing.T) {
	t.Parallel()
	eachStream(t, func(t *testing.T, config Config) {
		s := newStream(t, config, 1200)
		writeSome := func(rows int) {
			for range 150 / rows {
				start := s.random.IntN(1300)
				s.upsert(span(start, start+rows), 0)
				s.remove(span(start/2, start/2+1))
			}
		}
		for _, rows := range []int{1, 3, 150} {
			writeSome(1)
			inFirst := maps.Clone(s.vectors)
			first, endFirst := beginSave(t, s.ix)
			writeSome(rows)
			inSecond := maps.Clone(s.vectors)
			second, endSecond := beginSave(t, s.ix)
			writeSome(rows)
			endFirst()
			endSecond()
			expect(t, load(t, first.Bytes()), inFirst)
			expect(t, load(t, second.Bytes()), inSecond)
			expect(t, s.ix, s.vectors)
		}
	})
}

func TestIDsMoveToANewTableBetweenSmallWrites(t *testing.T) {
	t.Parallel()
	t.Run("in their slots", func(t *testing.T) { rehashInSlices(t, false) })
	t.Run("while a small write compacts", func(t *testing.T) { rehashInSlices(t, true) })
}

func rehashInSlices(t *testing.T, compacts bool) {
	const size = 5 * 8192 // The ids move in five slices.
	s := newStream(t, Config{IVF: &IVFConfig{Lists: 4, Streams: 1}}, size)
	compactOnce := engine.Task{
		IsDue: func(txn *engine.Txn) bool {
			return compacts && txn.Upkeep.NextIDs.HasBegun() && txn.Base.Live < txn.Base.Count
		},
		Do: func(txn *engine.Txn) error {
			compacts = false
			return txn.Kind.Compact(txn)
		},
	}
	shortTasks := slices.DeleteFunc(slices.Clone(s.ix.upkeep.tasks), engine.Task.IsLong)
	s.ix.upkeep.setTasks(append(shortTasks, compactOnce))
	next, steps := size, 0
	for steps == 0 || s.ix.upkeep.NextIDs.HasBegun() {
		rows := 1
		if g := s.ix.current.Load(); g.base.IDs.Room() > g.base.LeastIDRoom()+500 {
			rows = 400
		}
		s.upsert(span(next, next+rows), 0)
		next += rows
		if s.ix.upkeep.NextIDs.HasBegun() {
			steps++
			s.remove(span(100+steps, 101+steps))
			s.upsert(span(steps, steps+1), 0)
		}
	}
	if g := s.ix.current.Load(); compacts || g.base.IDs.Room() < 2*g.base.LeastIDRoom() {
		t.Errorf("there is room for %d ids; it has yet to compact: %v", g.base.IDs.Room(), compacts)
	}
	expect(t, s.ix, s.vectors)
}
