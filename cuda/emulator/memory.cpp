// Fresh memory is zero, which looks like a vector at the origin in slot 0. A kernel that reads it faults all the same.
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>

#include "emulator.h"

static const size_t SPACE = 64ull << 30, PAGE = 16384; // a page of `written` covers one of these

static char *reserve(size_t bytes) {
    return (char *)mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

static char *const base = reserve(SPACE);
static char *const written = reserve(SPACE / 4);                            // a byte for each word
static uint32_t *const usable = (uint32_t *)reserve(SPACE / PAGE * 4);      // the allocated bytes of each page
static std::mutex lock;                                                     // guards the rest
static auto &allocations = *new std::map<size_t, size_t>;                   // sizes by offset

static const uint32_t MAPPED_PAGE = PAGE + 1; // all of it is usable, and reads are counted

__thread long mapped_bytes_read;

static size_t with_gap(size_t bytes) { return (bytes / PAGE + 2) * PAGE; }

uint64_t reserve_addresses(size_t bytes) {
    std::lock_guard held(lock);
    size_t offset = PAGE;
    for (auto [start, size] : allocations) {
        if (offset + with_gap(bytes) <= start) break;
        offset = start + with_gap(size);
    }
    if (offset + with_gap(bytes) > SPACE) return 0;
    allocations[offset] = bytes;
    return (uint64_t)base + offset;
}

uint64_t allocate(size_t bytes) {
    uint64_t address = reserve_addresses(bytes);
    size_t offset = address - (uint64_t)base;
    for (size_t done = 0; address && done < bytes; done += PAGE) usable[(offset + done) / PAGE] = std::min(bytes - done, PAGE);
    return address;
}

bool set_mapped(uint64_t address, size_t bytes, bool mapped) {
    size_t offset = address - (uint64_t)base;
    if (offset % PAGE || bytes % PAGE || !is_allocated(address, bytes)) return false;
    std::fill_n(usable + offset / PAGE, bytes / PAGE, mapped ? MAPPED_PAGE : 0);
    return true;
}

bool release(uint64_t address) {
    std::lock_guard held(lock);
    auto found = allocations.find(address - (uint64_t)base);
    if (found == allocations.end()) return false;
    auto [offset, bytes] = *found;
    memset(usable + offset / PAGE, 0, with_gap(bytes) / PAGE * 4);
    madvise(base + offset, with_gap(bytes), MADV_DONTNEED);
    madvise(written + offset / 4, with_gap(bytes) / 4, MADV_DONTNEED);
    allocations.erase(found);
    return true;
}

bool is_allocated(uint64_t address, size_t bytes) {
    std::lock_guard held(lock);
    size_t offset = address - (uint64_t)base;
    auto after = allocations.upper_bound(offset);
    return offset < SPACE && after != allocations.begin() && (--after, offset + bytes <= after->first + after->second);
}

void mark_written(uint64_t address, size_t bytes) { memset(written + (address - (uint64_t)base) / 4, 1, bytes / 4); }

__attribute__((always_inline)) static inline void watch(const volatile void *address, size_t bytes, size_t alignment, bool writes) {
    size_t offset = (uint64_t)address - (uint64_t)base;
    if (offset >= SPACE) return;
    size_t last = offset + bytes - 1;
    if (last % PAGE >= usable[last / PAGE]) fault("an access outside every allocation");
    if (!writes && usable[last / PAGE] == MAPPED_PAGE) mapped_bytes_read += bytes;
    if (offset % alignment) fault("a misaligned access");
    for (size_t word = offset / 4; word <= last / 4; word++) {
        if (writes) {
            written[word] = 1;
        } else if (!written[word]) {
            fault("a read of memory that was never written");
        }
    }
}

void inspect(const volatile void *address, size_t bytes, bool writes) { watch(address, bytes, bytes, writes); }

#define HOOKS(bytes, alignment)                                                                    \
    extern "C" void __tsan_read##bytes(void *address) { watch(address, bytes, alignment, false); } \
    extern "C" void __tsan_write##bytes(void *address) { watch(address, bytes, alignment, true); }
HOOKS(1, 1)
HOOKS(4, 4)
HOOKS(8, 4) // the compiler joins two words
HOOKS(16, 16)

extern "C" void __tsan_init() {}
extern "C" void __tsan_read_range(void *address, size_t bytes) { watch(address, bytes, 4, false); }
extern "C" void __tsan_write_range(void *address, size_t bytes) { watch(address, bytes, 4, true); }
