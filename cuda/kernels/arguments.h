/* What the kernels are launched with. The Go side reads this file too, so both agree on every layout. */
#ifndef ANNPAR_ARGUMENTS_H
#define ANNPAR_ARGUMENTS_H

typedef unsigned int u32;
typedef unsigned long long u64;

#ifdef __cplusplus
#define ON_DEVICE(type) type *
#else
#define ON_DEVICE(type) u64
#endif

enum {
    THREADS = 256, /* in every launch */
    LANES = 32,
    WARPS = THREADS / LANES,

    /* These follow package ivf. */
    UNIT_BYTES = 128,
    NEXT_WORD = 0,
    COUNT_WORD = 1,

    /* A group is some rows of one word for each lane, and then pieces of 16 bytes for each lane. */
    SLOT_ROW = 0,
    SCALE_ROW = 1,
    FLAT_ROWS = 2,
    NORM_ROW = 2,
    ERROR_ROW = 3,
    PRODUCT_ROWS = 4,
    PIECE_UNITS = 4,

    /* Up to so many results of a list are chosen as it is scanned. */
    MOST_KEPT = THREADS
};

typedef struct { u32 group, lane; } Spot;
typedef struct { Spot spot; u32 slot, list; } Entry;
typedef struct { Spot from, to; } Move;
typedef struct { u32 unit, index, value; } Word;

typedef struct {
    ON_DEVICE(char) pool;
    ON_DEVICE(const float) centroids; /* the pieces of groups, with no rows before them */
    ON_DEVICE(const float) turned;    /* the rotated centroids, row after row */
    ON_DEVICE(const float) words;     /* the 16 x, the 16 y, and the rotation's factors */
    u32 lists, width, inner_product;
    u32 rows, pieces; /* of a group */
    u32 span, starts[3];
} Model;

typedef struct {
    Model model;
    ON_DEVICE(const float) vectors;
    ON_DEVICE(u64) keys;
    u32 count, stripes;
} CentroidArguments;

typedef struct {
    Model model;
    ON_DEVICE(const Entry) entries;
    ON_DEVICE(const float) scales;
    ON_DEVICE(float) vectors;
    u32 count;
} InsertArguments;

typedef struct {
    Model model;
    ON_DEVICE(const Move) moves;
    u32 count;
} MoveArguments;

typedef struct {
    ON_DEVICE(char) pool;
    ON_DEVICE(const Word) words;
    u32 count;
} PublishArguments;

/* A search wants the keys from `lowest` to `limit`. The scan lowers the limit, and counts what it finds. */
typedef struct { u64 lowest, limit; u32 found, unused; } Search;

/* A probe is one list of one search. The weights, which package simd explains, are for product codes. */
typedef struct { u32 search, list; float constant, square, norm, dot, error; } Probe;

typedef struct {
    Model model;
    ON_DEVICE(Search) searches;
    ON_DEVICE(const Probe) probes;
    ON_DEVICE(const float) vectors;
    ON_DEVICE(const u64) mask; /* a bit for each slot, or null to allow all */
    ON_DEVICE(u64) candidates; /* `room` for each search */
    u32 count, directory, slots, keep, room;
} ScanArguments;

typedef struct {
    ON_DEVICE(const Search) searches; /* or null if each has filled its room */
    ON_DEVICE(const u64) candidates;
    ON_DEVICE(u64) results; /* for each search how many it found, and then its `keep` least, in no order */
    u32 count, keep, room;
} SelectArguments;

#endif
