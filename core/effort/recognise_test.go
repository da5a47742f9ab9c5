package effort

import "testing"

func TestQueriesThatHideAmongUsualOnesAreRecognised(t *testing.T) {
	usual := Signs{Confidence: 20, Breadth: 40, Fanout: 12, Nearest: 0.5, Judged: 0.5}
	typical, unlike := TypicalOf([]Signs{usual}), Demand{40, 500}
	profile := Profile{Typical: [...]Typical{typical, typical, typical}, Unlike: Demands{unlike, unlike}}

	before := profile
	profile.Recognise([][]History{{{{Signs: usual}}}})
	if profile != before {
		t.Errorf("searches that missed nothing have changed the profile to %+v", profile)
	}

	hidden := []History{{{Signs: usual, Misses: Misses{1, 5}}}}
	if share := profile.missedShare(hidden); share != 0.5 {
		t.Fatalf("the hidden query misses %v at first", share)
	}
	profile.Recognise([][]History{hidden})
	if share := profile.missedShare(hidden); share != 0 || !profile.Valid() {
		t.Errorf("it still misses %v under %+v", share, profile)
	}
}
