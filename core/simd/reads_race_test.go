//go:build race

package simd

import (
	"bytes"
	"os"
	"os/exec"
	"sync"
	"testing"
)

func TestRaceDetectorSeesTheRowsThatKernelsRead(t *testing.T) {
	measures := map[string]Measure{"codes": CodeL2, "code dots": CodeNegDot, "floats": L2, "dots": NegDot}
	if measure, planted := measures[os.Getenv("PLANT_RACE")]; planted {
		rows, query := make([]byte, LineBytes), make([]byte, LineBytes)
		table := NewTable(measure, rows, LineBytes, nil)
		var both sync.WaitGroup
		both.Go(func() { rows[LineBytes-1]++ })
		both.Go(func() { table.Score(Address(query), []uint32{0}, make([]float32, 4)) })
		both.Wait()
		return
	}
	for name := range measures {
		child := exec.Command(os.Args[0], "-test.run="+t.Name())
		child.Env = append(os.Environ(), "PLANT_RACE="+name)
		if output, _ := child.CombinedOutput(); !bytes.Contains(output, []byte("DATA RACE")) {
			t.Errorf("a planted race on %s went unseen:\n%s", name, output)
		}
	}
}
