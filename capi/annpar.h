/* The C interface of annpar. Any thread may call any function at any time.
 *
 * A function returns a negative annpar_status when it fails, and then writes the
 * cause to `message`, which holds ANNPAR_MESSAGE_BYTES or is NULL. No pointer is
 * kept after a call returns. Arrays of vectors are row-major, without padding.
 */
#ifndef ANNPAR_H
#define ANNPAR_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The declarations from here to the matching line are read by cffi. */
#define ANNPAR_MESSAGE_BYTES 256

enum annpar_status {
    ANNPAR_OK = 0,
    ANNPAR_INVALID = -1,
    ANNPAR_UNKNOWN_ID = -2,
    ANNPAR_NO_MEMORY = -3,
    ANNPAR_CANCELLED = -4,
    ANNPAR_INTERNAL = -5
};

enum annpar_metric { ANNPAR_L2 = 0, ANNPAR_COSINE = 1, ANNPAR_IP = 2 };

/* Handles are never 0 and never reused, so a stale one gives ANNPAR_INVALID. */
typedef uint64_t annpar_index;
typedef uint64_t annpar_add;

typedef struct {
    int64_t dim; /* 0 takes it from the first add */
    int64_t metric;
    int64_t degree;
    int64_t ef_construction;
    int64_t use_codes;
    uint64_t seed;
} annpar_config;

typedef struct {
    int64_t count, dim, levels, cpus;
    int64_t vector_bytes, code_bytes, link_bytes, id_bytes;
    char simd[16];
} annpar_stats;

/* While a long call runs, another thread may read `done` (rows) and set `cancel`. */
typedef struct {
    int64_t done;
    int64_t cancel;
} annpar_progress;

/* 0 is the default of each but k. */
typedef struct {
    int64_t k, ef, threads, exact;
    int64_t first_row; /* the number of the first query in messages */
} annpar_search_options;

int64_t annpar_create(const annpar_config *config, annpar_index *index, char *message);

/* Waits for an add to end. Searches under way finish normally. */
void annpar_close(annpar_index index);

/* An add is begin, append until all rows are in, commit and, whatever happened, end.
 * Nothing changes before the commit, and other adds wait until the end. One thread
 * at a time may use an annpar_add. `ids` may be NULL; `assigned` gets the rows' ids.
 * A commit that is cancelled or runs out of memory keeps a prefix of the rows, or none. */
int64_t annpar_add_begin(annpar_index index, int64_t rows, int64_t dim, const int64_t *ids,
                         int64_t *assigned, annpar_add *add, char *message);
int64_t annpar_add_append(annpar_add add, const float *vectors, int64_t values, char *message);
int64_t annpar_add_commit(annpar_add add, int64_t threads, annpar_progress *progress, char *message);
void annpar_add_end(annpar_add add);

/* Both write k places for each query, and return how many of them hold a
 * neighbour: k, or fewer if the index has no more. `progress` may be NULL. */
int64_t annpar_search(annpar_index index, const float *query, int64_t dim, int64_t k, int64_t ef,
                      int64_t threads, int64_t *ids, float *distances, char *message);
int64_t annpar_search_batch(annpar_index index, const float *queries, int64_t rows, int64_t dim,
                            const annpar_search_options *options, int64_t *ids, float *distances,
                            annpar_progress *progress, char *message);

int64_t annpar_get(annpar_index index, const int64_t *ids, int64_t rows, int64_t dim,
                   float *vectors, char *message);

/* Returns 1 or 0. */
int64_t annpar_contains(annpar_index index, int64_t id, char *message);

/* Returns the number of ids, and writes them in ascending order if `room` holds them. */
int64_t annpar_ids(annpar_index index, int64_t *ids, int64_t room, char *message);

int64_t annpar_get_stats(annpar_index index, annpar_stats *stats, char *message);
/* The declarations read by cffi end here. */

#ifdef __cplusplus
}
#endif

#endif
