package effort

import "testing"

func TestQueriesThatHideAmongUsualOnesAreRecognised(t *testing.T) {
	usual := Signs{Confidence: 20, Breadth: 40, Fanout: 12, Nearest: 0.5, Judged: 0.5}
	typical, unlike := TypicalOf([]Signs{usual}), Demand{40, 500}
	profile := Profile{Typical: [...]Typical{typical, typical, typical}, Unlike: Demands{unlike, unlike}}

	missing := func(signs Signs, misses int) History { return History{{Signs: signs, Misses: Misses{1, misses}}} }
	sure := Signs{Confidence: 100, Breadth: 1000, Fanout: 12, Nearest: 0.5, Judged: 0.5}

	before := profile
	for name, searches := range map[string][]History{
		"one unlucky search":                 {missing(usual, UsualK), missing(usual, 0)},
		"searches that no demand would help": {missing(sure, UsualK), missing(sure, UsualK)},
	} {
		profile.Recognise([][]History{searches})
		if profile != before {
			t.Fatalf("%s changed the profile to %+v", name, profile)
		}
	}

	hidden := []History{missing(usual, 6), missing(usual, 6)}
	if missed := profile.missedBy(hidden); missed != 12 {
		t.Fatalf("the hidden queries miss %d at first", missed)
	}
	profile.Recognise([][]History{hidden})
	if missed := profile.missedBy(hidden); missed != 0 || !profile.Valid() {
		t.Errorf("they still miss %d under %+v", missed, profile)
	}
}
