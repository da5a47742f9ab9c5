/* The C interface of annpar. Threads may share an index.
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
#define ANNPAR_MESSAGE_BYTES 4096

/* Limits on an index's settings. */
#define ANNPAR_MAX_DIM 65536
#define ANNPAR_MIN_DEGREE 4
#define ANNPAR_MAX_DEGREE 512
#define ANNPAR_MAX_EF_CONSTRUCTION 16384
#define ANNPAR_MIN_POOL_BYTES 65536
/* annpar_tune keeps at most this many of its queries. */
#define ANNPAR_MAX_TUNING_QUERIES 1024

enum annpar_status {
    ANNPAR_OK = 0,
    ANNPAR_INVALID = -1,
    ANNPAR_UNKNOWN_ID = -2,
    ANNPAR_NO_MEMORY = -3,
    ANNPAR_CANCELLED = -4,
    ANNPAR_INTERNAL = -5,
    ANNPAR_CORRUPT = -6,
    ANNPAR_DEVICE = -7,
    ANNPAR_BUSY = -8,
    ANNPAR_POOL_FULL = -9,
    ANNPAR_SYSTEM = -1000 /* less the errno of a system call that failed */
};

enum annpar_metric { ANNPAR_L2 = 0, ANNPAR_COSINE = 1, ANNPAR_IP = 2 };

enum annpar_codes { ANNPAR_NO_CODES = 0, ANNPAR_8BIT = 1, ANNPAR_4BIT = 2, ANNPAR_1BIT = 3, ANNPAR_AUTO_CODES = 4 };
/* How vectors are stored. They are always passed as floats. */
enum annpar_dtype { ANNPAR_FLOAT32 = 0, ANNPAR_FLOAT16 = 1, ANNPAR_UINT8 = 2, ANNPAR_INT8 = 3 };

/* Handles are never 0 and never reused, so a stale one gives ANNPAR_INVALID. */
typedef uint64_t annpar_index;
typedef uint64_t annpar_add;
typedef uint64_t annpar_filter;
typedef uint64_t annpar_matches;
typedef uint64_t annpar_gpu_loan;
typedef uint64_t annpar_gpu_buffer;

/* Ends any handle. For an index it waits for a write to end; searches under way finish normally. */
void annpar_close(uint64_t handle);
/* annpar_close for a finalizer: in a forked child it does nothing. */
void annpar_release(const uint64_t *handle);

/* A device is ANNPAR_CPU, or ANNPAR_CUDA plus the number of a GPU. */
enum annpar_device { ANNPAR_AS_SAVED = -1, ANNPAR_CPU = 0, ANNPAR_CUDA = 1 };

/* 0 is the default of each but streams. */
typedef struct {
    int64_t lists, product_codes, block_size, device, pool_bytes, streams;
} annpar_ivf_config;

typedef struct {
    int64_t dim; /* 0 takes it from the first add */
    int64_t metric;
    uint64_t seed;
    int64_t degree, ef_construction, is_nsg, codes, dtype; /* of a graph index */
    int64_t is_ivf;
    annpar_ivf_config ivf;
} annpar_config;

int64_t annpar_create(const annpar_config *config, annpar_index *index, char *message);

/* Returns the number of GPUs. */
int64_t annpar_gpu_count(char *message);
/* Returns a GPU's memory in bytes, and writes its name to ANNPAR_MESSAGE_BYTES of `name`.
 * It fails for a GPU that annpar cannot use. */
int64_t annpar_gpu_describe(int64_t number, char *name, char *message);

/* Copying to and from a GPU, for callers whose arrays are there. `gpu` is its number, an address
 * is a CUdeviceptr, and a stream is a CUstream of the primary context. */

/* Returns the number of the GPU that has an address. */
int64_t annpar_gpu_locate(uint64_t address, char *message);
/* Returns a stream, which is the caller's until the loan is closed. */
int64_t annpar_gpu_borrow_stream(int64_t gpu, annpar_gpu_loan *loan, char *message);
/* Copies rows that start `pitch` bytes apart, and leaves out the gaps. It first waits for the work
 * that is queued on `stream`, unless that is 0. */
int64_t annpar_gpu_download(int64_t gpu, uint64_t address, int64_t rows, int64_t row_bytes,
                            int64_t pitch, uint64_t stream, void *to, char *message);
/* Returns the address of a copy, which is a multiple of 256 and which any stream may read at once.
 * The buffer may be closed while work that reads it is still queued. */
int64_t annpar_gpu_upload(int64_t gpu, const void *from, int64_t bytes, annpar_gpu_buffer *buffer,
                          char *message);

/* Watches a long call, and may always be NULL. Another thread may read `done` (rows)
 * and set `cancel`. A caller with no such thread may set `brief`: a write then leaves
 * any long upkeep to annpar_keep_up, and sets `put_off` to whether there is some.
 * The write that leaves an IVF index's pool 90% full sets `alarm`. */
typedef struct {
    int64_t done, cancel, brief, put_off, alarm;
} annpar_progress;

/* Changing. Writes take turns. `threads` is an upper limit, and 0 is all. */

/* `ids` may be NULL; `assigned` gets the rows' ids. With `replace`, an id may be in the index
 * already. An add that is cancelled or runs out of memory keeps a prefix of the rows, or none. */
int64_t annpar_add_rows(annpar_index index, const float *vectors, int64_t rows, int64_t dim,
                        const int64_t *ids, int64_t replace, int64_t *assigned, int64_t threads,
                        annpar_progress *progress, char *message);

/* The same in parts: begin, append until all rows are in, commit and, whatever happened, close.
 * Nothing changes before the commit. Writes, saves and the index's close wait until the
 * add's close, even on the same thread. One thread at a time may use an annpar_add. */
int64_t annpar_add_begin(annpar_index index, int64_t rows, int64_t dim, const int64_t *ids,
                         int64_t replace, int64_t *assigned, annpar_add *add, char *message);
int64_t annpar_add_append(annpar_add add, const float *vectors, int64_t values, char *message);
int64_t annpar_add_commit(annpar_add add, int64_t threads, annpar_progress *progress, char *message);
/* In place of the commit: trains an IVF index on the rows, and adds none of them. */
int64_t annpar_add_train(annpar_add add, int64_t threads, annpar_progress *progress, char *message);

/* Refuses vectors that an index with the metric and dtype would refuse. The message counts
 * rows from `first_row`, or with -1 speaks of one vector. */
int64_t annpar_check_vectors(int64_t metric, int64_t dtype, const float *vectors, int64_t rows,
                             int64_t dim, int64_t first_row, char *message);

/* Returns how many were removed. */
int64_t annpar_remove(annpar_index index, const int64_t *ids, int64_t rows, int64_t threads,
                      annpar_progress *progress, char *message);
int64_t annpar_tune(annpar_index index, const float *queries, int64_t rows, int64_t dim,
                    int64_t threads, annpar_progress *progress, char *message);
int64_t annpar_compact(annpar_index index, int64_t threads, annpar_progress *progress, char *message);
/* Ignores `brief`. It also tries again the upkeep that lacked memory. */
int64_t annpar_keep_up(annpar_index index, int64_t threads, annpar_progress *progress, char *message);
/* Stops the upkeep that runs beside the writes of any index. Call it before the process exits,
 * if a GPU's index may still be open. Later writes start that upkeep anew. */
void annpar_halt_upkeep(void);

/* Searching. `filter` may be 0. */

int64_t annpar_filter_create(const int64_t *ids, int64_t rows, int64_t exclude,
                             annpar_filter *filter, char *message);

/* 0 is the default of each but k. At most one of recall, ef, probes and exact may be set. */
typedef struct {
    int64_t k, threads;
    double recall;
    int64_t ef, probes, exact;
    int64_t paper_iqan; /* threads that share a query deal and merge their queues */
    double timeout;    /* the seconds to wait for a GPU's stream: 0 is for ever, and less is not at all */
    int64_t first_row; /* the number of the first query in messages */
    int64_t unrounded; /* under ANNPAR_IP, -dot in place of 1 - dot, which keeps the order for a merge */
} annpar_search_options;

/* Both write k places for each query, and return how many of them hold a
 * neighbour: k, or fewer if no more match. */
int64_t annpar_search(annpar_index index, const float *query, int64_t dim,
                      const annpar_search_options *options, annpar_filter filter, int64_t *ids,
                      float *distances, char *message);
int64_t annpar_search_batch(annpar_index index, const float *queries, int64_t rows, int64_t dim,
                            const annpar_search_options *options, annpar_filter filter, int64_t *ids,
                            float *distances, annpar_progress *progress, char *message);

/* Takes no k, ef or probes. Returns the total number of matches, which annpar_matches_copy
 * writes query after query, with a count for each query. */
int64_t annpar_within(annpar_index index, const float *queries, int64_t rows, int64_t dim,
                      double radius, const annpar_search_options *options, annpar_filter filter,
                      annpar_matches *matches, annpar_progress *progress, char *message);
int64_t annpar_matches_copy(annpar_matches matches, int64_t *ids, float *distances, int64_t *counts,
                            char *message);

/* Looking. */

int64_t annpar_get(annpar_index index, const int64_t *ids, int64_t rows, int64_t dim,
                   float *vectors, char *message);

/* Writes 1 or 0 for each id. */
int64_t annpar_contains(annpar_index index, const int64_t *ids, int64_t rows, uint8_t *found,
                        char *message);

/* Returns the number of ids, and writes them, in no order, if `room` holds them. */
int64_t annpar_ids(annpar_index index, int64_t *ids, int64_t room, char *message);

typedef struct {
    annpar_config config;
    int64_t count, removed, cpus;
    int64_t vector_bytes, id_bytes;
    int64_t levels, ef, code_bytes, link_bytes; /* of a graph index, */
    int64_t codes;                              /* with those that its walks read just now */
    struct {
        int64_t lists, block_size, probes, trainings, rearrangements;
        int64_t list_bytes, pool_used, pool_bytes, pool_alarm;
        double slowest_rearrangement; /* in seconds */
    } ivf;
    char simd[16];
    int64_t upkeep_lacks_memory; /* some is due, and failed for want of memory or of room in the pool */
    char upkeep[16];             /* the name of what is under way beside the writes, or "" */
} annpar_stats;

int64_t annpar_get_stats(annpar_index index, annpar_stats *stats, char *message);

/* Verifies the structure of the whole index. A failure is a fault in annpar. */
int64_t annpar_check(annpar_index index, char *message);

/* Saving. Descriptors stay the caller's. A save sets `done` to 1 once it has a snapshot, from
 * when on writes no longer wait for it. */

/* The blob is a few bytes of the caller's own, which are saved and loaded with the index.
 * annpar_get_blob returns their number, and writes them if `room` holds them. */
int64_t annpar_set_blob(annpar_index index, const char *blob, int64_t size, char *message);
int64_t annpar_get_blob(annpar_index index, char *blob, int64_t room, char *message);

/* Writes at the descriptor's position, and syncs. */
int64_t annpar_save(annpar_index index, int64_t descriptor, annpar_progress *progress, char *message);
/* With `map`, calls give ANNPAR_CORRUPT once the file has been changed in place. An IVF
 * index keeps its own device for ANNPAR_AS_SAVED, and its own `pool_bytes` for 0. */
int64_t annpar_load(int64_t descriptor, int64_t map, int64_t device, int64_t pool_bytes,
                    annpar_index *index, annpar_progress *progress, char *message);

/* Returns the size of the saved index, and writes it if `room` holds it. */
int64_t annpar_save_bytes(annpar_index index, char *bytes, int64_t room, annpar_progress *progress,
                          char *message);
int64_t annpar_load_bytes(const char *bytes, int64_t size, annpar_index *index,
                          annpar_progress *progress, char *message);

/* Forking. A child must never call this copy of the library. It loads another copy of the
 * same file, and adopts each index there, once, by an address taken before the fork. */
int64_t annpar_address(annpar_index index, uintptr_t *address, char *message);
int64_t annpar_adopt(const void *address, annpar_index *index, char *message);
/* The declarations read by cffi end here. */

#ifdef __cplusplus
}
#endif

#endif
