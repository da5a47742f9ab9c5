// The driver API, as cuda.h declares it. It is stricter than the real one: a copy needs
// pinned memory, a call needs a current context, and no stream may be the default one.
// It acts as if another thread were always capturing a graph, so such a call also needs the relaxed capture mode.
#include <cuda.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <cstdio>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <random>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "emulator.h"

using Held = std::unique_lock<std::mutex>;

struct CUctx_st {};
struct CUmod_st { std::string ptx; };
struct CUevent_st { CUstream stream; long position; };
struct CUstream_st {
    std::deque<std::function<void()>> work;
    long queued = 0, awaited = 0, completed = 0;
    bool destroyed = false, low_priority;
    std::condition_variable changed;
    std::thread thread;
};

// These are never destroyed, since streams may still run while the process exits.
static auto &lock = *new std::mutex; // guards all state
static auto &resumed = *new std::condition_variable;
static auto &pinned = *new std::map<char *, size_t>;
static auto &mappings = *new std::map<CUdeviceptr, size_t>;
static auto &streams = *new std::vector<CUstream>;
// Tests set and read these through emulator_set and emulator_get. Calls and launches are counted under their names.
static auto &values = *new std::map<std::string, long, std::less<>>{
    {"version", 12000}, {"devices", 1}, {"capability", 75}, {"multiprocessors", 2}, {"memory", 1 << 29},
    {"fail_at", 0},     // the number of calls until one fails
    {"paused", 0},      // whether kernels wait
    {"lazy", 0},        // whether a stream runs only once someone waits for it
    {"jitter", 0},      // the most microseconds that a stream of low priority rests before each step
    {"wrong", 0},       // whether scans do nothing
    {"most_mapped", 1L << 40}, // bytes, of which "mapped" are
    {"live", 0},        // handles and allocations
};
static CUctx_st primary;
static CUresult ruin; // of the context, by a fault
static pid_t starter;
static __thread int pushed;
static __thread CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

extern "C" void emulator_set(const char *name, long value) {
    Held held(lock);
    values[name] = value;
    resumed.notify_all();
}

extern "C" long emulator_get(const char *name) {
    Held held(lock);
    return values[name];
}

enum Needs { NOTHING, START, CONTEXT };

static CUresult enter(const char *call, Needs needs) {
    values[call]++;
    if (needs == CONTEXT && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED) {
        fprintf(stderr, "emulated GPU: %s would ruin another thread's graph capture\n", call);
        abort(); // an error would go unseen in a call that frees
    }
    if (values["fail_at"] > 0 && --values["fail_at"] == 0) {
        values[std::string("failed ") + call]++;
        return CUDA_ERROR_UNKNOWN;
    }
    if (needs != NOTHING && starter != getpid()) return CUDA_ERROR_NOT_INITIALIZED;
    if (needs == CONTEXT && (!pushed || !values["contexts"])) return CUDA_ERROR_INVALID_CONTEXT;
    return needs == CONTEXT ? ruin : CUDA_SUCCESS;
}

#define ENTER(needs) \
    Held held(lock); \
    if (CUresult refusal = enter(__func__, needs)) return refusal

// A call that frees does so even when it fails, so that any leak is the caller's.
#define LEAVE(freed) return values["live"] -= (freed), enter(__func__, CONTEXT)

static void serve(CUstream s) {
    std::minstd_rand random;
    for (Held held(lock);;) {
        auto has_work = [&] { return values["lazy"] ? s->completed < s->awaited : !s->work.empty(); };
        s->changed.wait(held, [&] { return has_work() || s->destroyed; });
        if (s->work.empty()) return;
        long rest = s->low_priority ? values["jitter"] : 0;
        values["most_streams_at_once"] = std::max(values["most_streams_at_once"], ++values["streams_at_work"]);
        resumed.wait(held, [] { return !values["paused"]; });
        std::function<void()> step = [] {};
        if (!ruin) step = std::move(s->work.front());
        s->work.pop_front();
        held.unlock();
        if (rest) usleep(random() % rest);
        step();
        held.lock();
        values["streams_at_work"]--;
        s->completed++;
        s->changed.notify_all();
    }
}

static CUresult enqueue(CUstream s, std::function<void()> step) {
    if (!s) return CUDA_ERROR_INVALID_HANDLE;
    if (!s->thread.joinable()) s->thread = std::thread(serve, s);
    s->work.push_back(std::move(step));
    s->queued++;
    s->changed.notify_all();
    return CUDA_SUCCESS;
}

static CUresult await(Held &held, CUstream s, long position) {
    s->awaited = std::max(s->awaited, position);
    s->changed.notify_all();
    s->changed.wait(held, [&] { return s->completed >= position; });
    return ruin;
}

// Freeing memory waits for the whole device.
static void await_all(Held &held) {
    for (size_t i = 0; i < streams.size(); i++) await(held, streams[i], streams[i]->queued);
}

static bool is_pinned(const void *memory, size_t bytes) {
    auto after = pinned.upper_bound((char *)memory);
    return after != pinned.begin() && (--after, (char *)memory + bytes <= after->first + after->second);
}

CUresult cuGetErrorName(CUresult error, const char **name) {
#define NAMED(known) if (error == known) return *name = #known, CUDA_SUCCESS
    NAMED(CUDA_ERROR_UNKNOWN);
    NAMED(CUDA_ERROR_OUT_OF_MEMORY);
    NAMED(CUDA_ERROR_ILLEGAL_ADDRESS);
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDriverGetVersion(int *version) {
    ENTER(NOTHING);
    *version = values["version"];
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
    ENTER(starter ? START : NOTHING);
    starter = getpid();
    return flags ? CUDA_ERROR_INVALID_VALUE : values["devices"] ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDeviceGetCount(int *count) {
    ENTER(START);
    *count = values["devices"];
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int number) {
    ENTER(START);
    *device = number;
    return number >= 0 && number < values["devices"] ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice) {
    ENTER(START);
    snprintf(name, size, "Emulated GPU");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice) {
    ENTER(START);
    switch (which) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return *value = values["multiprocessors"], CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return *value = values["capability"] / 10, CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return *value = values["capability"] % 10, CUDA_SUCCESS;
    default: return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice) {
    ENTER(START);
    *bytes = values["memory"];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice) {
    ENTER(START);
    values["contexts"]++, values["live"]++;
    *context = &primary;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice) {
    Held held(lock);
    if (values["live"]--, --values["contexts"] == 0) ruin = CUDA_SUCCESS;
    return enter(__func__, START);
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute which, CUdeviceptr address) {
    ENTER(START);
    if (which != CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL || !is_allocated(address, 1)) return CUDA_ERROR_INVALID_VALUE;
    *(int *)value = 0;
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    std::swap(*mode, capture_mode);
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    ENTER(START);
    if (context != &primary) return CUDA_ERROR_INVALID_CONTEXT;
    pushed++, values["live"]++;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    Held held(lock);
    pushed--, values["live"]--;
    *context = &primary;
    return enter(__func__, START);
}

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest) {
    ENTER(CONTEXT);
    *least = 0, *greatest = -5;
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    ENTER(CONTEXT);
    if (!strstr((const char *)image, ".target sm_75")) return CUDA_ERROR_INVALID_PTX;
    *module = new CUmod_st{(const char *)image};
    values["live"]++;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
    Held held(lock);
    await_all(held);
    delete module;
    LEAVE(1);
}

// The PTX must have the kernel too, with a parameter of the same size.
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    ENTER(CONTEXT);
    for (const Kernel *k = kernels; k->name; k++) {
        auto declared = std::string(" ") + name + "_param_0[" + std::to_string(k->parameter_bytes) + "]";
        if (!strcmp(k->name, name) && module->ptx.find(declared) != std::string::npos) return *function = (CUfunction)k, CUDA_SUCCESS;
    }
    return CUDA_ERROR_NOT_FOUND;
}

CUresult cuMemGetInfo(size_t *available, size_t *total) {
    ENTER(CONTEXT);
    *available = *total = values["memory"]; // each index sees an empty device, so tests do not depend on each other
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
    ENTER(CONTEXT);
    if (!bytes) return CUDA_ERROR_INVALID_VALUE;
    if (bytes > (size_t)values["memory"] || !(*address = allocate(bytes))) return CUDA_ERROR_OUT_OF_MEMORY;
    values["live"]++;
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
    Held held(lock);
    await_all(held);
    LEAVE(release(address));
}

static const size_t GRANULE = 1 << 16;

static bool is_plain_device_memory(const CUmemAllocationProp *properties) {
    return properties->type == CU_MEM_ALLOCATION_TYPE_PINNED && properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
}

CUresult cuMemGetAllocationGranularity(size_t *bytes, const CUmemAllocationProp *properties, CUmemAllocationGranularity_flags) {
    ENTER(CONTEXT);
    *bytes = GRANULE;
    return is_plain_device_memory(properties) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t bytes, size_t, CUdeviceptr, unsigned long long) {
    ENTER(CONTEXT);
    if (!bytes || bytes % GRANULE) return CUDA_ERROR_INVALID_VALUE;
    if (!(*address = reserve_addresses(bytes))) return CUDA_ERROR_OUT_OF_MEMORY;
    values["live"]++;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t) {
    Held held(lock);
    LEAVE(release(address));
}

// A handle is the size of its memory.
CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes, const CUmemAllocationProp *properties, unsigned long long) {
    ENTER(CONTEXT);
    if (!bytes || bytes % GRANULE || !is_plain_device_memory(properties)) return CUDA_ERROR_INVALID_VALUE;
    if (values["mapped"] + (long)bytes > values["most_mapped"]) return CUDA_ERROR_OUT_OF_MEMORY;
    *handle = bytes;
    values["live"]++;
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle) {
    Held held(lock);
    LEAVE(1);
}

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle, unsigned long long) {
    ENTER(CONTEXT);
    if (offset || bytes != handle || !is_allocated(address, bytes)) return CUDA_ERROR_INVALID_VALUE;
    mappings[address] = bytes;
    values["live"]++, values["mapped"] += bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc *access, size_t count) {
    ENTER(CONTEXT);
    bool allows = count == 1 && access->location.type == CU_MEM_LOCATION_TYPE_DEVICE && access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    return allows && set_mapped(address, bytes, true) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) {
    Held held(lock);
    auto found = mappings.find(address);
    if (found == mappings.end() || found->second != bytes) return CUDA_ERROR_INVALID_VALUE;
    mappings.erase(found);
    values["mapped"] -= bytes;
    LEAVE(set_mapped(address, bytes, false));
}

CUresult cuMemHostAlloc(void **memory, size_t bytes, unsigned) {
    ENTER(CONTEXT);
    pinned[(char *)(*memory = malloc(bytes))] = bytes;
    values["live"]++;
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *memory) {
    Held held(lock);
    await_all(held);
    size_t was_live = pinned.erase((char *)memory);
    free(memory);
    LEAVE(was_live);
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority) {
    ENTER(CONTEXT);
    if (flags != CU_STREAM_NON_BLOCKING) return CUDA_ERROR_INVALID_VALUE;
    streams.push_back(*stream = new CUstream_st);
    (*stream)->low_priority = priority == 0;
    values["live"]++;
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    ENTER(CONTEXT);
    return await(held, stream, stream->queued);
}

// The stream's record is kept, since another thread may be waiting on it for the whole device.
CUresult cuStreamDestroy(CUstream stream) {
    Held held(lock);
    bool was_live = !std::exchange(stream->destroyed, true);
    stream->changed.notify_all();
    held.unlock();
    if (stream->thread.joinable()) stream->thread.join();
    held.lock();
    streams.erase(std::remove(streams.begin(), streams.end(), stream), streams.end());
    LEAVE(was_live);
}

CUresult cuEventCreate(CUevent *event, unsigned) {
    ENTER(CONTEXT);
    *event = new CUevent_st{};
    values["live"]++;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    ENTER(CONTEXT);
    *event = {stream, stream->queued};
    return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
    ENTER(CONTEXT);
    return event->stream ? await(held, event->stream, event->position) : CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    Held held(lock);
    delete event;
    LEAVE(1);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    ENTER(CONTEXT);
    if (!is_pinned(from, bytes) || !is_allocated(to, bytes)) return CUDA_ERROR_INVALID_VALUE;
    return enqueue(stream, [=] { memcpy((void *)to, from, bytes), mark_written(to, bytes); });
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    ENTER(CONTEXT);
    if (!is_pinned(to, bytes) || !is_allocated(from, bytes)) return CUDA_ERROR_INVALID_VALUE;
    return enqueue(stream, [=] { memcpy(to, (void *)from, bytes); });
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t words, CUstream stream) {
    ENTER(CONTEXT);
    if (to % 4 || !is_allocated(to, 4 * words)) return CUDA_ERROR_INVALID_VALUE;
    return enqueue(stream, [=] { std::fill_n((unsigned *)to, words, value), mark_written(to, 4 * words); });
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                        unsigned shared, CUstream stream, void **parameters, void **extra) {
    ENTER(CONTEXT);
    if (!gx || gy * gz * by * bz != 1 || shared || extra) return CUDA_ERROR_INVALID_VALUE;
    auto k = (const Kernel *)function;
    values[k->name]++;
    long &largest = values[std::string("largest grid of ") + k->name];
    largest = std::max<long>(largest, gx);
    if (values["wrong"] && !strncmp(k->name, "scan", 4)) return CUDA_SUCCESS;
    std::vector<char> parameter((char *)parameters[0], (char *)parameters[0] + k->parameter_bytes);
    return enqueue(stream, [=] {
        const char *cause = run_grid(k->run, parameter.data(), gx, bx);
        Held held(lock);
        values[std::string("pool bytes read by ") + k->name] += std::exchange(mapped_bytes_read, 0);
        if (cause) {
            fprintf(stderr, "emulated GPU: kernel %s faulted: %s\n", k->name, cause);
            ruin = CUDA_ERROR_ILLEGAL_ADDRESS;
        }
    });
}
