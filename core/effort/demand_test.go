package effort

import "testing"

// searches have rounds whose confidence and breadth double, and miss all until done says otherwise.
func searches(confidence float64, done func(Round) bool) (histories []History) {
	for range 50 {
		var history History
		for round := (Round{Signs{Confidence: confidence, Breadth: 10}, Misses{1, UsualK}}); round.Misses != (Misses{}); {
			round.Confidence *= 2
			round.Breadth *= 2
			if done(round) {
				round.Misses = Misses{}
			}
			history = append(history, round)
		}
		histories = append(histories, history)
	}
	return histories
}

func TestADemandServesEveryKindWithoutWaste(t *testing.T) {
	unsure := searches(0.5, func(r Round) bool { return r.Confidence > 32 })
	overconfident := searches(100, func(r Round) bool { return r.Breadth > 320 })
	for _, d := range WalkDemands([][]History{unsure, overconfident}) {
		if d.Confidence <= 32 || d.Confidence > 50 || d.Breadth <= 320 || d.Breadth > 640 {
			t.Errorf("the demand is %+v; expected just over 32 and 320", d)
		}
	}
}

func TestEasySamplesLeaveAFloor(t *testing.T) {
	easy := [][]History{searches(1, func(Round) bool { return true })}
	if WalkDemands(easy)[1].Confidence < leastWalkConfidence || ListDemands(easy)[1].Confidence < leastListConfidence {
		t.Error("a demand is below its floor")
	}
}

func TestTheDemandRisesWithUnlikenessAndRecall(t *testing.T) {
	usual := Signs{Confidence: 20, Breadth: 40, Fanout: 12, Nearest: 0.2, Judged: 0.2}
	remote := usual
	remote.Judged = 0.8
	typical, unlike := TypicalOf([]Signs{usual}), Demand{40, 500}
	profile := Profile{Typical: [...]Typical{typical, typical, typical}, Unlike: Demands{unlike, unlike}}
	byDefault, strict := profile.Standard(new(Centrality), UsualK, UsualK, DefaultRecall), profile.Standard(new(Centrality), UsualK, UsualK, 0.999)
	if d := byDefault.Demand(usual); d.Shortfall(usual.Confidence, usual.Breadth) > 1 {
		t.Errorf("a typical walk falls short of its demand, %+v", d)
	}
	if d := byDefault.Demand(remote); d.Shortfall(41, 510) > 1 || d.Shortfall(39, 510) <= 1 || d.Shortfall(41, 490) <= 1 {
		t.Errorf("a remote query has the demand %+v; expected %+v", d, unlike)
	}
	if d := strict.Demand(remote); d.Confidence < 2*unlike.Confidence {
		t.Errorf("a tenth of the misses has the demand %+v", d)
	}
}
