//go:build !linux && !race

package arena

func adviseHugePages([]byte) {}
