//go:build trials

package walk_test

import (
	"testing"

	"annpar/core/graphindex/walk"
	"annpar/core/vectors"
)

func TestEachAblationFindsAsMuch(t *testing.T) {
	alone := recallAlone(t, ef)
	eachForm(t, func(t *testing.T, form func(searchFunc) searchFunc) {
		for ablation := walk.OnePass; ablation <= walk.Unchecked; ablation *= 2 {
			for _, workers := range []int{1, 4} {
				l := lockstep(t, nil)
				got := recall(t, workers, ef, form(func(r *walk.Request) (vectors.Answer, error) {
					r.Ablation = ablation
					return l.Search(r)
				}))
				if got < alone-0.005 {
					t.Errorf("ablation %b, %d workers: recall %.4f; alone %.4f", ablation, workers, got, alone)
				}
			}
		}
	})
}
