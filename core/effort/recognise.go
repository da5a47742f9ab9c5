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
		for lowered := 0.0; lowered < decisiveExcess; lowered += recognitionStep {
			if p.missedShare(searches) <= unrecognisedMisses {
				break
			}
			for i := range p.Typical {
				p.Typical[i].Remoteness -= recognitionStep * p.Typical[i].Spread
			}
		}
	}
}

// missedShare is the share of their neighbours that some searches would miss, each under the demand that its first round calls for.
func (p *Profile) missedShare(searches []History) float64 {
	standard := p.Standard(new(Centrality), UsualK, UsualK, DefaultRecall)
	missed := 0
	for _, history := range searches {
		if len(history) > 0 {
			misses, _ := history.under(standard.Demand(history[0].Signs))
			missed += misses[len(misses)-1]
		}
	}
	return float64(missed) / float64(UsualK*max(len(searches), 1))
}
