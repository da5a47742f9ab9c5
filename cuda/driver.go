// Package cuda is the GPU back end of the IVF index. It opens the driver at run
// time and carries its kernels as PTX, so one build serves with a GPU and without.
package cuda

// #cgo linux LDFLAGS: -ldl
// #cgo CFLAGS: -fvisibility=hidden
// #include "driver.h"
import "C"

import (
	"cmp"
	"fmt"
	"sync"

	"annpar/core/arena"
	"annpar/core/fault"
	"annpar/core/ivfindex/lists"
)

// The PTX is from CUDA 12.0, for compute capability 7.5.
const (
	minDriver     = 12000
	minCapability = 75
)

func deviceError(format string, args ...any) error {
	return fault.New(lists.ErrDevice, format, args...)
}

// check turns the result of a call into an error.
func check(call string, result C.cu_result) error {
	if result == 0 {
		return nil
	}
	name := fmt.Sprint("error ", result)
	if text := (*C.char)(nil); C.go_cuGetErrorName(result, &text) == 0 {
		name = C.GoString(text)
	}
	if result == C.kCUDA_ERROR_OUT_OF_MEMORY {
		return fault.New(arena.ErrNoMemory, "the CUDA driver is out of memory: %s gave %s", call, name)
	}
	return deviceError("the CUDA driver failed: %s gave %s", call, name)
}

var bind = sync.OnceValue(func() error {
	var missing C.int
	if cause := C.open_driver(&missing); missing != 0 {
		return deviceError("the NVIDIA driver is too old: it has no %s; expected one for CUDA 12.0 or later", C.GoString(cause))
	} else if cause != nil {
		return deviceError("no NVIDIA driver was found: %s", C.GoString(cause))
	}
	return nil
})

// Count starts the driver, and returns how many GPUs it has.
func Count() (int, error) {
	if err := bind(); err != nil {
		return 0, err
	}
	var version, devices C.int
	if err := check("cuDriverGetVersion", C.go_cuDriverGetVersion(&version)); err != nil {
		return 0, err
	}
	if version < minDriver {
		return 0, deviceError("the NVIDIA driver is too old: it is for CUDA %d.%d; expected 12.0 or later", version/1000, version%1000/10)
	}
	switch result := C.go_cuInit(0); {
	case result == C.kCUDA_ERROR_NO_DEVICE:
		return 0, nil
	case result == C.kCUDA_ERROR_NOT_INITIALIZED:
		return 0, deviceError(`%v. CUDA cannot be used after a fork; start processes with the "spawn" method`, check("cuInit", result))
	case result != 0:
		return 0, check("cuInit", result)
	}
	err := check("cuDeviceGetCount", C.go_cuDeviceGetCount(&devices))
	return int(devices), err
}

// A GPU describes a device.
type GPU struct {
	Name            string
	Bytes           int64
	multiprocessors int
	handle          C.int
}

// Describe fails for a GPU that the kernels cannot run on.
func Describe(number int) (g GPU, err error) {
	devices, err := Count()
	if err != nil {
		return g, err
	}
	if number < 0 || number >= devices {
		return g, deviceError("there is no device cuda:%d: the driver has %d GPUs", number, devices)
	}
	if err := check("cuDeviceGet", C.go_cuDeviceGet(&g.handle, C.int(number))); err != nil {
		return g, err
	}
	var name [128]C.char
	var bytes C.size_t
	var major, minor, multiprocessors C.int
	attribute := func(value *C.int, which C.unsigned) error {
		return check("cuDeviceGetAttribute", C.go_cuDeviceGetAttribute(value, which, g.handle))
	}
	err = cmp.Or(
		check("cuDeviceGetName", C.go_cuDeviceGetName(&name[0], C.int(len(name)-1), g.handle)),
		check("cuDeviceTotalMem", C.go_cuDeviceTotalMem(&bytes, g.handle)),
		attribute(&major, C.kCU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
		attribute(&minor, C.kCU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
		attribute(&multiprocessors, C.kCU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
	)
	g.Name, g.Bytes, g.multiprocessors = C.GoString(&name[0]), int64(bytes), int(multiprocessors)
	if err == nil && 10*major+minor < minCapability {
		err = deviceError("cuda:%d, %s, is too old: it has compute capability %d.%d; expected 7.5 or later", number, g.Name, major, minor)
	}
	return g, err
}
