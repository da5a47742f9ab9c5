//go:build trials

package walk

// With the build tag "trials", a benchmark can switch techniques off.
const obeysAblations = true
