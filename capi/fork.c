/* This part is C, so that it can run in a forked child, where Go cannot. */
#include <pthread.h>

#include "_cgo_export.h"

static int inherited;

static void before_fork(void) {
    if (!inherited) annparBeforeFork();
}

static void in_parent(void) {
    if (!inherited) annparAfterFork();
}

static void in_child(void) { inherited = 1; }

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, in_parent, in_child);
}

void annpar_release(const uint64_t *handle) {
    if (!inherited) annpar_close(*handle);
}
