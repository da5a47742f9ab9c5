package tuning

import "testing"

func TestOnlyABuildForSweepsReadsTheVariable(t *testing.T) {
	t.Setenv("ANNPAR_SIZE", "7")
	if value := Int("SIZE", 3); value != 3 {
		t.Errorf("a usual build took %d", value)
	}
	sweeping = "yes"
	defer func() { sweeping = "" }()
	if set, unset := Int("SIZE", 3), Int("OTHER_SIZE", 3); set != 7 || unset != 3 {
		t.Errorf("a build for sweeps took %d and %d", set, unset)
	}
}
