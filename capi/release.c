/* This part is C, so that it can run in a forked child, where Go cannot. */
#include <pthread.h>

#include "annpar.h"

static int inherited;

static void note_fork(void) { inherited = 1; }

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(0, 0, note_fork); }

void annpar_release(const uint64_t *handle) {
    if (!inherited) annpar_close(*handle);
}
