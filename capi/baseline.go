//go:build baseline

package main

import "annpar/cuda"

func init() { openGPU = cuda.OpenBaseline }
