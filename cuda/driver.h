/* The driver's calls that annpar uses, in types of its own so that it builds without a toolkit.
 * emulator/prototypes.c holds all of this to the real cuda.h. */
#ifndef ANNPAR_DRIVER_H
#define ANNPAR_DRIVER_H

#include <stddef.h>

typedef unsigned cu_result;
typedef unsigned long long cu_address;
typedef struct CUctx_st *cu_context;
typedef struct CUmod_st *cu_module;
typedef struct CUfunc_st *cu_function;
typedef struct CUstream_st *cu_stream;
typedef struct CUevent_st *cu_event;
typedef unsigned long long cu_memory_handle;

/* Go fills in these two, and passes them as the driver's own. */
typedef struct {
    unsigned type, handle_types, location_type;
    int device;
    void *unused[2];
} cu_memory_properties;
typedef struct {
    unsigned location_type;
    int device;
    unsigned flags;
} cu_memory_access;
struct CUmemAllocationProp_st;
struct CUmemAccessDesc_st;

#define CONSTANTS(X)                                    \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)                      \
    X(CUDA_ERROR_NOT_INITIALIZED, 3)                    \
    X(CUDA_ERROR_NO_DEVICE, 100)                        \
    X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)     \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
    X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)           \
    X(CU_STREAM_CAPTURE_MODE_RELAXED, 2)                \
    X(CU_MEM_ALLOCATION_TYPE_PINNED, 1)                 \
    X(CU_MEM_LOCATION_TYPE_DEVICE, 1)                   \
    X(CU_MEM_ACCESS_FLAGS_PROT_READWRITE, 3)            \
    X(CU_MEMHOSTALLOC_DEVICEMAP, 2)                     \
    X(CU_STREAM_NON_BLOCKING, 1)                        \
    X(CU_EVENT_BLOCKING_SYNC, 1)                        \
    X(CU_EVENT_DISABLE_TIMING, 2)

/* X(name, suffix of the symbol, parameters, arguments) */
#define PLAIN_CALLS(X)                                                                \
    X(cuDriverGetVersion, , (int *version), (version))                                \
    X(cuGetErrorName, , (cu_result error, const char **name), (error, name))          \
    X(cuInit, , (unsigned flags), (flags))                                            \
    X(cuDeviceGetCount, , (int *count), (count))                                      \
    X(cuDeviceGet, , (int *device, int number), (device, number))                     \
    X(cuDeviceGetName, , (char *name, int size, int device), (name, size, device))    \
    X(cuDeviceGetAttribute, , (int *value, unsigned which, int device), (value, which, device)) \
    X(cuDeviceTotalMem, _v2, (size_t *bytes, int device), (bytes, device))            \
    X(cuDevicePrimaryCtxRetain, , (cu_context *retained, int device), (retained, device)) \
    X(cuDevicePrimaryCtxRelease, _v2, (int device), (device))                         \
    X(cuPointerGetAttribute, , (void *value, unsigned which, cu_address address), (value, which, address)) \
    X(cuThreadExchangeStreamCaptureMode, , (unsigned *mode), (mode))                  \
    X(cuCtxPushCurrent, _v2, (cu_context pushed), (pushed))                           \
    X(cuCtxPopCurrent, _v2, (cu_context *popped), (popped))

#define CALLS_IN_CONTEXT(X)                                                           \
    X(cuCtxGetStreamPriorityRange, , (int *least, int *greatest), (least, greatest))  \
    X(cuModuleLoadData, , (cu_module *module, const void *image), (module, image))    \
    X(cuModuleGetFunction, , (cu_function *function, cu_module module, const char *name), (function, module, name)) \
    X(cuMemGetInfo, _v2, (size_t *available, size_t *total), (available, total))      \
    X(cuMemAlloc, _v2, (cu_address *address, size_t bytes), (address, bytes))         \
    X(cuMemGetAllocationGranularity, , (size_t *bytes, const struct CUmemAllocationProp_st *properties, unsigned which), \
      (bytes, properties, which))                                                     \
    X(cuMemAddressReserve, , (cu_address *address, size_t bytes, size_t alignment, cu_address near, unsigned long long flags), \
      (address, bytes, alignment, near, flags))                                       \
    X(cuMemCreate, , (cu_memory_handle *handle, size_t bytes, const struct CUmemAllocationProp_st *properties, unsigned long long flags), \
      (handle, bytes, properties, flags))                                             \
    X(cuMemMap, , (cu_address address, size_t bytes, size_t offset, cu_memory_handle handle, unsigned long long flags), \
      (address, bytes, offset, handle, flags))                                        \
    X(cuMemSetAccess, , (cu_address address, size_t bytes, const struct CUmemAccessDesc_st *access, size_t count), \
      (address, bytes, access, count))                                                \
    X(cuMemHostAlloc, , (void **memory, size_t bytes, unsigned flags), (memory, bytes, flags)) \
    X(cuStreamCreateWithPriority, , (cu_stream *stream, unsigned flags, int priority), (stream, flags, priority)) \
    X(cuStreamSynchronize, , (cu_stream stream), (stream))                            \
    X(cuEventCreate, , (cu_event *event, unsigned flags), (event, flags))             \
    X(cuEventRecord, , (cu_event event, cu_stream stream), (event, stream))           \
    X(cuEventSynchronize, , (cu_event event), (event))                                \
    X(cuMemcpyHtoDAsync, _v2, (cu_address to, const void *from, size_t bytes, cu_stream stream), (to, from, bytes, stream)) \
    X(cuMemcpyDtoHAsync, _v2, (void *to, cu_address from, size_t bytes, cu_stream stream), (to, from, bytes, stream)) \
    X(cuMemsetD32Async, , (cu_address to, unsigned value, size_t words, cu_stream stream), (to, value, words, stream)) \
    X(cuLaunchKernel, ,                                                               \
      (cu_function function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, \
       unsigned shared, cu_stream stream, void **parameters, void **extra),           \
      (function, gx, gy, gz, bx, by, bz, shared, stream, parameters, extra))

#define FREEING_CALLS(X)                                                              \
    X(cuModuleUnload, , (cu_module module), (module))                                 \
    X(cuMemFree, _v2, (cu_address address), (address))                                \
    X(cuMemRelease, , (cu_memory_handle handle), (handle))                            \
    X(cuMemUnmap, , (cu_address address, size_t bytes), (address, bytes))             \
    X(cuMemAddressFree, , (cu_address address, size_t bytes), (address, bytes))       \
    X(cuMemFreeHost, , (void *memory), (memory))                                      \
    X(cuStreamDestroy, _v2, (cu_stream stream), (stream))                             \
    X(cuEventDestroy, _v2, (cu_event event), (event))

#define UNWRAPPED(...) __VA_ARGS__

#define X(name, value) k##name = value,
enum { CONSTANTS(X) };
#undef X

#define X(name, suffix, parameters, arguments) cu_result go_##name parameters;
PLAIN_CALLS(X)
#undef X

/* Goroutines move between threads, so each of these makes the context current, and then restores the thread's own. */
#define X(name, suffix, parameters, arguments) cu_result go_##name(cu_context context, UNWRAPPED parameters);
CALLS_IN_CONTEXT(X)
FREEING_CALLS(X)
#undef X

/* Opens libcuda.so.1. On failure it returns why, and sets `missing` if the library lacks a call. */
const char *open_driver(int *missing);

/* Launches a kernel that has one parameter. */
cu_result launch_kernel(cu_context context, cu_function function, unsigned blocks, unsigned threads, cu_stream stream, void *parameter);

#endif
