package effort

const (
	// A kind of query goes unrecognised if it misses this share of its neighbours, which is past what chance explains.
	unrecognisedMisses = 0.025
	// The typical remoteness falls by so many spreads at a time.
	recognitionStep = 0.25
)

// Recognise lowers what passes for a typical remoteness, until the walks for some kinds of unlike query
// get the demand that they need. Where the stored vectors differ much, such queries would hide among them.
func (p *Profile) Recognise(kinds [][]History) {
	for _, searches := range kinds {
		// What a single search misses shows nothing, however few there are.
		tolerated := max(int(unrecognisedMisses*float64(UsualK*len(searches))), UsualK)
		fewest := p.missedBy(searches)
		stricter := *p
		for lowered := 0.0; lowered < decisiveExcess && fewest > tolerated; lowered += recognitionStep {
			for i := range stricter.Typical {
				stricter.Typical[i].Remoteness -= recognitionStep * stricter.Typical[i].Spread
			}
			// Each step slows some usual queries, so it is kept only if it helps.
			if missed := stricter.missedBy(searches); missed < fewest {
				*p = stricter
				fewest = missed
			}
		}
	}
}

// missedBy counts the neighbours that some searches would miss, each under the demand that its first round calls for.
func (p *Profile) missedBy(searches []History) (missed int) {
	standard := p.Standard(new(Centrality), UsualK, UsualK, DefaultRecall)
	for _, history := range searches {
		if len(history) > 0 {
			misses, _ := history.under(standard.Demand(history[0].Signs))
			missed += misses[len(misses)-1]
		}
	}
	return missed
}
