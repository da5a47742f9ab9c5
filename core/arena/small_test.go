//go:build !race

package arena

import (
	"slices"
	"testing"
)

func TestAReusedBlockIsZero(t *testing.T) {
	for _, size := range []int{1, 5000, maxSmallBytes} {
		for range 3 {
			var array Array[byte]
			if err := array.Reserve(size); err != nil || len(array.Items) != size || slices.Max(array.Items) != 0 {
				t.Fatalf("%d bytes were asked for, and %d came, or they were not zero (%v)", size, len(array.Items), err)
			}
			array.Items[0], array.Items[size-1] = 1, 1
			array.Release()
		}
	}
}
