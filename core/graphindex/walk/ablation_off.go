//go:build !trials

package walk

// Without the build tag "trials", the compiler drops every test of an Ablation, and the code that only those reach.
const obeysAblations = false
