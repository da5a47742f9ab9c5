package main

// #include "annpar.h"
import "C"

import (
	"annpar/core"
	"annpar/cuda"
)

// openGPU is a variable only so that the benchmark's baseline can replace it.
var openGPU core.OpenGPU = cuda.Open

//export annpar_gpu_count
func annpar_gpu_count(message *C.char) C.int64_t { return guard(message, cuda.Count) }

//export annpar_gpu_describe
func annpar_gpu_describe(number C.int64_t, name, message *C.char) C.int64_t {
	return guard(message, func() (int, error) {
		gpu, err := cuda.Describe(int(number))
		writeString(name, C.ANNPAR_MESSAGE_BYTES, gpu.Name)
		return int(gpu.Bytes), err
	})
}
