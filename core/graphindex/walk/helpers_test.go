package walk_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"annpar/core/fault"
	"annpar/core/graphindex/walk"
	"annpar/core/parallel"
	"annpar/core/vectors"
)

// untilTrue repeats a round of searches. On a busy machine, helpers may not come in time for a while.
func untilTrue(t *testing.T, what string, round func() bool) {
	t.Helper()
	if parallel.CPUs < 2 || testing.Short() {
		t.Skip("needs a helper that runs beside the leader")
	}
	for deadline := time.Now().Add(time.Minute); !round(); {
		if t.Failed() || time.Now().After(deadline) {
			t.Fatalf("never saw that %s", what)
		}
	}
}

func TestHelpersDoPartOfAWalk(t *testing.T) {
	alone := recallAlone(t, ef)
	eachForm(t, func(t *testing.T, form func(searchFunc) searchFunc) {
		var s walk.Searcher
		defer s.Release()
		untilTrue(t, "a helper finished its share", func() (helped bool) {
			got := recall(t, 2, ef, form(func(r *walk.Request) (vectors.Answer, error) {
				answer, err := s.Search(r)
				helped = helped || s.WasHelped()
				return answer, err
			}))
			if got < alone-0.005 {
				t.Errorf("recall %.4f; alone %.4f", got, alone)
			}
			return helped
		})
	})
}

func TestAHelpersPanicIsReportedWithItsStack(t *testing.T) {
	var s walk.Searcher
	defer s.Release()
	var err error
	untilTrue(t, "the panic was reported", func() bool {
		s.BreakHelpers()
		_, err = s.Search(request(sharedFixture().queries[0], 2, ef))
		return err != nil
	})
	if !errors.Is(err, fault.ErrPanic) || !strings.Contains(err.Error(), "shared_walk.go:") {
		t.Errorf("the search gave %v", err)
	}
}
