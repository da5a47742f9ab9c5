// Each warp runs as far as it can before the next one starts, in an order that keeps
// changing, and so does each lane. No order could expose a missing barrier better.
#include <algorithm>
#include <memory>
#include <numeric>
#include <random>

#include "emulator.h"

// Saves the registers that a call must keep, and the stack pointer in *from. Then goes on from the stack `to`.
extern "C" void switch_stack(void **from, void *to);
asm(R"(
    .text
    .hidden switch_stack
    .globl switch_stack
switch_stack:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    pop %rax
    jmp *%rax
)");

enum Stop { AT_WARP_CALL = 1, AT_BARRIER = 2, ENDED = 4, FAULTED = 8 };

static const unsigned LANES = 32, MOST_THREADS = 256, SAVED_REGISTERS = 6;
static const size_t STACK_BYTES = (16 << 10) + 320; // the tops of the stacks fall in different sets of the cache

struct Block {
    alignas(16) char stacks[MOST_THREADS][STACK_BYTES];
    void *fibers[MOST_THREADS], *scheduler;
    Gift given[LANES], exchanged[LANES];
    unsigned stops; // where the lanes of the running warp have stopped
    const char *cause;
    void (*kernel)(const void *);
    const void *parameter;
    std::minstd_rand random;
};

__thread Place threadIdx, blockIdx, gridDim;
static __thread Block *block;

static void stop(Stop where) {
    Block &b = *block;
    b.stops |= where;
    switch_stack(&b.fibers[threadIdx.x], b.scheduler);
}

void wait_for_block() { stop(AT_BARRIER); }

const Gift *exchange_in_warp(const Gift &gift) {
    block->given[threadIdx.x % LANES] = gift;
    stop(AT_WARP_CALL);
    return block->exchanged;
}

void fault(const char *cause) {
    block->cause = cause;
    stop(FAULTED);
    __builtin_unreachable();
}

static void begin_thread() {
    block->kernel(block->parameter);
    stop(ENDED);
}

// Returns where the warp's lanes have stopped.
static unsigned run_warp(Block &b, unsigned warp) {
    do {
        b.stops = 0;
        for (unsigned i = 0, shuffle = b.random() % LANES; i < LANES && !b.cause; i++) {
            threadIdx.x = warp * LANES + (i ^ shuffle);
            switch_stack(&b.scheduler, b.fibers[threadIdx.x]);
        }
        if (b.stops == AT_WARP_CALL) std::copy_n(b.given, LANES, b.exchanged);
    } while (b.stops == AT_WARP_CALL);
    return b.stops;
}

static void run_block(Block &b, unsigned threads) {
    for (unsigned i = 0; i < threads; i++) {
        void **top = (void **)(b.stacks[i] + STACK_BYTES) - 2; // as a call would leave it
        top[0] = (void *)begin_thread;
        b.fibers[i] = top - SAVED_REGISTERS;
    }
    unsigned order[MOST_THREADS / LANES], warps = threads / LANES, stops;
    std::iota(order, order + warps, 0);
    do {
        stops = 0;
        std::shuffle(order, order + warps, b.random);
        for (unsigned i = 0; i < warps && !b.cause; i++) stops |= run_warp(b, order[i]);
    } while (stops == AT_BARRIER);
    if (stops != ENDED && !b.cause) b.cause = "threads wait at different barriers or warp calls";
}

const char *run_grid(void (*kernel)(const void *), const void *parameter, unsigned blocks, unsigned threads) {
    static thread_local std::unique_ptr<Block> own(new Block);
    if (threads % LANES || threads > MOST_THREADS) return "a size of block that is not emulated";
    Block &b = *(block = own.get());
    b.kernel = kernel, b.parameter = parameter, b.cause = nullptr;
    gridDim.x = blocks;
    for (unsigned i = 0, first = b.random() % blocks; i < blocks && !b.cause; i++) {
        blockIdx.x = (first + i) % blocks;
        run_block(b, threads);
    }
    return b.cause;
}
