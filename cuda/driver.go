// Package cuda is the GPU back end of the IVF index. It opens the driver at run
// time and carries its kernels as PTX, so one build serves with a GPU and without.
//
// Open makes a device, which has a pool of memory and some streams. Each set of lists there is a backend.
// Its writes queue on the insert stream, and each search takes another stream for its trips to the GPU and back.
// An Exchange is apart from all that: it copies arrays from and to other libraries.
package cuda

// #cgo linux LDFLAGS: -ldl
// #cgo CFLAGS: -fvisibility=hidden
// #include "driver.h"
import "C"

import (
	"fmt"
	"sync"

	"annpar/core/arena"
	"annpar/core/fault"
	"annpar/core/ivfindex/lists"
)

// The PTX is from CUDA 12.0, for compute capability 7.5.
const (
	minDriver     = 12000 // 1000 × major + 10 × minor, as the driver counts
	minCapability = 75    // 10 × major + minor
)

func deviceError(format string, args ...any) error {
	return fault.New(lists.ErrDevice, format, args...)
}

// check turns the result of a call into an error.
func check(call string, result C.cu_result) error {
	if result == 0 {
		return nil
	}
	if result == C.kCUDA_ERROR_OUT_OF_MEMORY {
		return fault.New(arena.ErrNoMemory, "the CUDA driver is out of memory: %s gave %s", call, nameOf(result))
	}
	return deviceError("the CUDA driver failed: %s gave %s", call, nameOf(result))
}

// nameOf is the driver's name for a result.
func nameOf(result C.cu_result) string {
	var name *C.char
	if C.go_cuGetErrorName(result, &name) != 0 {
		return fmt.Sprint("error ", result)
	}
	return C.GoString(name)
}

// bind opens the driver's library and finds its functions, once.
var bind = sync.OnceValue(func() error {
	var lacksFunction C.int
	cause := C.open_driver(&lacksFunction)
	switch {
	case lacksFunction != 0:
		return deviceError("the NVIDIA driver is too old: it has no %s; expected one for CUDA 12.0 or later", C.GoString(cause))
	case cause != nil:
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
	result := C.go_cuInit(0)
	switch {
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
	major, minor    int // its compute capability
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
	if err := g.readProperties(); err != nil {
		return g, err
	}
	if 10*g.major+g.minor < minCapability {
		return g, deviceError("cuda:%d, %s, is too old: it has compute capability %d.%d; expected 7.5 or later", number, g.Name, g.major, g.minor)
	}
	return g, nil
}

func (g *GPU) readProperties() (err error) {
	var name [128]C.char
	if err := check("cuDeviceGetName", C.go_cuDeviceGetName(&name[0], C.int(len(name)-1), g.handle)); err != nil {
		return err
	}
	g.Name = C.GoString(&name[0])
	var bytes C.size_t
	if err := check("cuDeviceTotalMem", C.go_cuDeviceTotalMem(&bytes, g.handle)); err != nil {
		return err
	}
	g.Bytes = int64(bytes)
	g.major, err = g.attribute(C.kCU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
	if err != nil {
		return err
	}
	g.minor, err = g.attribute(C.kCU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
	if err != nil {
		return err
	}
	g.multiprocessors, err = g.attribute(C.kCU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
	return err
}

func (g *GPU) attribute(which C.unsigned) (int, error) {
	var value C.int
	err := check("cuDeviceGetAttribute", C.go_cuDeviceGetAttribute(&value, which, g.handle))
	return int(value), err
}
