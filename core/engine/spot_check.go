package engine

import (
	"annpar/core/effort"
	"annpar/core/vectors"
)

// Between calibrations a few samples are taken now and then, since a small change can
// cost much recall: new vectors of a harder kind, or the loss of those that walks relied on.

const (
	// Samples that miss more than this share of their neighbours show a change, and not bad luck.
	suspectMisses = 0.03
	// The change matters if it takes this much from the mean recall.
	tolerableLoss = 0.004
)

// SpotCheckIsDue reports whether a few samples should confirm the calibration.
func (b *Base) SpotCheckIsDue() bool {
	return b.IsCalibratable() && b.Calibration.CheckDue() && !b.CalibrationIsDue() && !b.LacksProfile()
}

// SpotCheck makes the calibration due if the effort of a default search has come to fall short, and publishes the draft.
// A calibration may be long in coming, so until then searches take the effort that these few samples needed.
func (s *Sampler) SpotCheck(usualEffort int, surveyor Surveyor) error {
	b := s.Txn.Base
	calibration := &b.Calibration
	isRecent := func(slot uint32) bool { return b.Visible(slot) && b.Records.Items[slot].Added > calibration.Version }
	short, err := s.surveyIfShort(isRecent, b.CountSlots(isRecent), usualEffort, surveyor)
	if err != nil {
		return err
	}
	hasRemoved := calibration.Changed > int64(b.Live)-calibration.Size
	if short == nil && hasRemoved {
		short, err = s.surveyIfShort(b.Visible, b.Live, usualEffort, surveyor)
		if err != nil {
			return err
		}
	}
	if short != nil {
		calibration.Stored = calibration.Stored.Max(short.curve())
		calibration.Expire()
	}
	calibration.MarkChecked()
	s.Txn.Publish()
	return nil
}

// surveyIfShort samples some vectors, of which there are count. If those fall short, and more do too, it returns their survey.
func (s *Sampler) surveyIfShort(among func(slot uint32) bool, count, usualEffort int, surveyor Surveyor) (*Survey, error) {
	share := float64(count) / float64(s.Txn.Base.Live)
	if share < tolerableLoss || usualEffort == effort.OutOfReach {
		return nil, nil
	}
	survey := new(Survey)
	for _, total := range []int{vectors.ScanGroup, 4 * vectors.ScanGroup} {
		if err := s.Survey(s.Draw(among, survey.Samples, total), surveyor, survey); err != nil {
			return nil, err
		}
		misses := survey.Tally.Misses(usualEffort)
		if misses < suspectMisses || share*misses < tolerableLoss {
			return nil, nil
		}
	}
	return survey, nil
}
