//go:build race

package arena

import (
	"bytes"
	"os"
	"os/exec"
	"sync"
	"testing"
)

func TestRaceDetectorSeesArenas(t *testing.T) {
	if os.Getenv("PLANT_RACE") != "" {
		var array Array[uint32]
		grow(t, &array, 1)
		var writers sync.WaitGroup
		for range 2 {
			writers.Go(func() { array.Items[0]++ })
		}
		writers.Wait()
		return
	}
	child := exec.Command(os.Args[0], "-test.run="+t.Name())
	child.Env = append(os.Environ(), "PLANT_RACE=1")
	if output, _ := child.CombinedOutput(); !bytes.Contains(output, []byte("DATA RACE")) {
		t.Errorf("a planted race went unseen:\n%s", output)
	}
}
