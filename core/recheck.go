package core

import (
	"annpar/core/effort"
	"annpar/core/graphindex/walk"
)

// Between calibrations a few samples are taken now and then, since a small change can
// cost much recall: new vectors of a harder kind, or the loss of those that walks relied on.

const (
	// Samples that miss more than this share of their neighbours show a change, and no chance,
	suspectMisses = 0.03
	// which counts if it takes this much from the mean recall.
	tolerableLoss = 0.004
)

func (w *writer) recheckIsDue() bool {
	return w.Live >= minCalibrated && w.calibration.CheckDue() && !w.calibrationIsDue() && !w.lacksProfile()
}

// recheck makes the calibration due if the default effort has come to fall short.
// A calibration may be long in coming, so until then searches take the effort that these few samples needed.
func (w *writer) recheck() error {
	c, recent := &w.calibration, 0
	isRecent := func(slot uint32) bool { return w.Visible(slot) && w.Records.Items[slot].Added > c.Version }
	for slot := range uint32(w.Count) {
		if isRecent(slot) {
			recent++
		}
	}
	short, err := w.shortSamples(isRecent, recent)
	if hasRemoved := c.Changed > int64(w.Live)-c.Size; hasRemoved && short == nil && err == nil {
		short, err = w.shortSamples(w.Visible, w.Live)
	}
	if err != nil {
		return err
	}
	if short != nil {
		c.Stored = c.Stored.Max(short.curve())
		c.Expire()
	}
	c.Checked()
	w.publish()
	return nil
}

// shortSamples samples some vectors, of which there are count. If those fall short, and more do too, it returns their survey.
func (w *writer) shortSamples(among func(slot uint32) bool, count int) (*survey, error) {
	share := float64(count) / float64(w.Live)
	ef := w.structure().usualEffort(&w.state)
	if share < tolerableLoss || ef == effort.OutOfReach {
		return nil, nil
	}
	var found survey
	for _, samples := range []int{walk.ScanGroup, 4 * walk.ScanGroup} {
		if err := w.survey(w.sampleVectors(among, found.probes, samples), &found); err != nil {
			return nil, err
		}
		if misses := found.tally.Misses(ef); misses < suspectMisses || share*misses < tolerableLoss {
			return nil, nil
		}
	}
	return &found, nil
}
