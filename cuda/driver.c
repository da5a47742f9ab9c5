#include "driver.h"

#include <dlfcn.h>
#include <stdio.h>

#define X(name, suffix, parameters, arguments) static cu_result(*bound_##name) parameters;
PLAIN_CALLS(X)
CALLS_IN_CONTEXT(X)
FREEING_CALLS(X)
#undef X

#define X(name, suffix, parameters, arguments) \
    cu_result go_##name parameters { return bound_##name arguments; }
PLAIN_CALLS(X)
#undef X

/* Sets the thread's capture mode, and returns the one that it had. While any thread captures a CUDA graph, a call that
 * waits, allocates or frees would ruin the capture, unless its own thread is in relaxed mode. The exchange fails only
 * if the driver is not running, which the call beside it reports. */
static unsigned exchange_capture_mode(unsigned mode) {
    bound_cuThreadExchangeStreamCaptureMode(&mode);
    return mode;
}

#define X(name, suffix, parameters, arguments)                      \
    cu_result go_##name(cu_context context, UNWRAPPED parameters) { \
        cu_result result = bound_cuCtxPushCurrent(context);         \
        if (result) return result;                                  \
        unsigned mode = exchange_capture_mode(kCU_STREAM_CAPTURE_MODE_RELAXED); \
        result = bound_##name arguments;                            \
        exchange_capture_mode(mode);                                \
        cu_result restored = bound_cuCtxPopCurrent(&context);       \
        return result ? result : restored;                          \
    }
CALLS_IN_CONTEXT(X)
#undef X

/* These name what they free, so they are worth a try even where the context cannot be made current. */
#define X(name, suffix, parameters, arguments)                      \
    cu_result go_##name(cu_context context, UNWRAPPED parameters) { \
        cu_result refused = bound_cuCtxPushCurrent(context);        \
        unsigned mode = exchange_capture_mode(kCU_STREAM_CAPTURE_MODE_RELAXED); \
        cu_result result = bound_##name arguments;                  \
        exchange_capture_mode(mode);                                \
        if (!refused) bound_cuCtxPopCurrent(&context);              \
        return result;                                              \
    }
FREEING_CALLS(X)
#undef X

const char *open_driver(int *missing) {
    static char cause[200]; /* dlerror's text belongs to a thread, which the caller may leave */
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        snprintf(cause, sizeof cause, "%s", dlerror());
        return cause;
    }
#define X(name, suffix, parameters, arguments)                        \
    if (!(*(void **)&bound_##name = dlsym(library, #name #suffix))) { \
        *missing = 1;                                                 \
        return #name #suffix;                                         \
    }
    PLAIN_CALLS(X)
    CALLS_IN_CONTEXT(X)
    FREEING_CALLS(X)
#undef X
    return NULL;
}

cu_result launch_kernel(cu_context context, cu_function function, unsigned blocks, unsigned threads, cu_stream stream, void *parameter) {
    return go_cuLaunchKernel(context, function, blocks, 1, 1, threads, 1, 1, 0, stream, &parameter, NULL);
}
