package lists

// Drift is what has happened to some lists since their model was trained. It tells when to train again.
type Drift struct {
	Trained   int     // how many vectors there were to train on
	Peak      int     // the most that the lists have held
	Added     int     // how many have been added
	AddedFar  int     // how many of those lay beyond the model's Reach
	Imbalance float64 // as it was after the training
}

// imbalance is how many times as long a vector's list is as the mean list. pairs is as in Counts.
func imbalance(pairs float64, vectors, lists int) float64 {
	return max(pairs*float64(lists)/(float64(vectors)*float64(vectors)+1), 1)
}

// MarkTrained records that the lists have been filled under a new model, which had so many vectors to train on.
func (l *Lists) MarkTrained(trained, live int, sampleImbalance float64) {
	l.Trainings++
	l.Drift = Drift{
		Trained:   trained,
		Peak:      live,
		Imbalance: max(sampleImbalance, imbalance(l.pairs, live, l.Model.ListCount)),
	}
}

// awaitsItsSample reports whether the lists were trained on more vectors than they have ever held.
func (l *Lists) awaitsItsSample() bool { return l.Peak < l.Trained }

// Outgrown reports whether so many vectors call for another number of lists, or for centroids from a much larger sample.
// asked is as in CountFor.
func (l *Lists) Outgrown(live, asked int) bool {
	count := l.Model.ListCount
	wanted := CountFor(live, asked)
	wantsTwiceAsMany := wanted >= 2*count
	canHaveAsked := wanted == asked && count < asked
	hadSmallSample := live >= 4*l.Trained && l.Trained < samplesPerList*count
	hasShrunk := live < l.Peak/4 && l.Peak >= l.Trained/2
	wantsHalfAsMany := hasShrunk && 2*wanted <= count
	return wantsTwiceAsMany || canHaveAsked || hadSmallSample || wantsHalfAsMany
}

// Drifted reports whether the new vectors have crowded into few lists, or lie far from the centroids.
// It waits for enough of them to repay a training, since some data never stops drifting.
func (l *Lists) Drifted(live int) bool {
	const fewest = 256
	if l.isCrowded(live) { // A partial training mostly mends this, and is repaid sooner.
		return l.Added >= max(live/16, fewest)
	}
	repaysTraining := l.Added >= max(live/4, fewest)
	// One vector in ten lies beyond the Reach with no drift at all, so twice as many are let pass.
	tooFar := l.AddedFar - l.Added/5
	return repaysTraining && tooFar > max(live/10, fewest/2)
}

// isCrowded reports whether a vector's list has become much longer than the mean list.
func (l *Lists) isCrowded(live int) bool {
	const shortestMean = 8 // Shorter lists are uneven by chance.
	if live < shortestMean*l.Model.ListCount {
		return false
	}
	size := live
	if l.awaitsItsSample() { // Such lists fill unevenly, so they are judged by the size that they were made for.
		size = l.Trained
	}
	tolerated := 2.0
	if l.AddedFar > l.Added/2 { // Far vectors have coarse codes, so their lists cost more than their length shows.
		tolerated = 1.15
	}
	return imbalance(l.pairs, size, l.Model.ListCount) > tolerated*l.Imbalance
}
