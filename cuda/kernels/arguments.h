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

    /* These follow package lists. */
    UNIT_BYTES = 128,
    NEXT_WORD = 0,
    COUNT_WORD = 1,

    /* A group has a slot for each lane, Factors for each, and the codes, piece after piece.
     * In a flat list the vectors follow. These are the units at which the parts begin. */
    SLOTS_UNIT = 0,
    FACTORS_UNIT = 1,
    CODES_UNIT = 5,
    /* A piece is the code of so many columns, and takes so many words for each lane. */
    PIECE_COLUMNS = 64,
    FLAT_PIECE_WORDS = 16,
    PRODUCT_PIECE_WORDS = 4,

    /* A warp scores its centroids against so many vectors at once. */
    BUNDLE = 4,
    /* A block scans a list for up to so many queries at once, if their levels fit in so many bytes. */
    TILE = 32,
    LEVEL_BYTES = 32768,
    /* A block scans so many entries in one step. */
    STEP_ENTRIES = WARPS * LANES / 2,
    MAX_LEVEL = 127,

    /* A search may scan its nearest lists first, only to find a limit for the scan of all. */
    SEED_PASS = 0,
    FULL_PASS = 1,
    PASSES = 2
};

typedef struct { u32 group, lane; } Spot;
typedef struct { Spot spot; u32 slot, list; } Entry;
typedef struct { Spot from, to; } Move;
typedef struct { u32 unit, index, value; } Word;

typedef struct {
    ON_DEVICE(char) pool;
    ON_DEVICE(const float) centroids; /* in groups, which have four columns of each lane in turn */
    ON_DEVICE(const float) centres;   /* the same row after row, and rotated for product codes */
    ON_DEVICE(const float) lengths;   /* of the centroids */
    ON_DEVICE(const float) words;     /* the 16 x, the 16 y, and the rotation's factors */
    ON_DEVICE(const u32) word_levels; /* the four levels that each byte of a product code stands for */
    u32 lists, width, inner_product, product_codes;
    u32 pieces, piece_words, group_units;
    u32 span, starts[3];
    float rounding;  /* as quant.Coder.Rounding */
    float word_step; /* the value of one of the word_levels */
} Model;

typedef struct {
    Model model;
    ON_DEVICE(const float) vectors;
    ON_DEVICE(u64) keys;
    u32 count, stripes;
} AssignArguments;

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

/* A search wants the least keys up to `limit`, from those of its best `probes` lists whose own keys are at least `from`. */
typedef struct {
    u64 from, limit;
    u32 probes;
    u32 candidates; /* how many the scan has found, which may be more than its room */
    float length;   /* of the query */
    u32 first_ranked; /* its place in `ranked` */
} Search;

typedef struct {
    u64 through; /* the results are all keys up to this one, unless something has lacked room */
    u64 next;    /* the key of the first list that is not probed */
    u32 results, candidates, tasks, unused;
} Reply;

/* A task is some entries of a list, from the start of a group, for some of the searches that probe it. */
typedef struct { u32 list, group, entries, first_member, members; } Task;

/* A stream keeps this between its searches. */
typedef struct {
    u32 arrivals; /* of blocks; 0 between kernels */
    u32 tasks[PASSES];
} Tally;

/* How many searches probe a list: those that it seeds, and the others. */
typedef struct { u32 seeded, others; } Audience;

/* All kernels of a search take these. An array with a room has so many places for each search, or for each pass. */
typedef struct {
    Model model;
    ON_DEVICE(Tally) tally;
    ON_DEVICE(Search) searches;
    ON_DEVICE(const float) queries;
    ON_DEVICE(const float) turned; /* the queries, rotated if the centres are */
    ON_DEVICE(const u64) mask;     /* a bit for each slot, or null to allow all */
    ON_DEVICE(u64) list_keys;      /* for each search and list, with the outliers */
    ON_DEVICE(Audience) audiences;
    ON_DEVICE(u32) members; /* for each list a ring of `count` searches: the others end where the seeded begin */
    ON_DEVICE(Task) tasks;
    ON_DEVICE(u64) candidates;
    ON_DEVICE(u64) spare;

    /* These lie in the host's memory. */
    ON_DEVICE(const char) sent; /* a single search and its query, to be copied to `searches` */
    ON_DEVICE(Reply) replies;
    ON_DEVICE(u64) ranked;  /* the keys of the probes and of the next list, or null if they are not wanted */
    ON_DEVICE(u64) results; /* `keep` for each search, in no order */
    ON_DEVICE(u32) flag;    /* is set to `serial` once all of those are written */

    u32 count, directory, slots, keep, serial, sent_bytes;
    u32 task_room, candidate_room, spare_room;
    u32 task_entries, task_members; /* the most in one task */
    u32 seeds;                      /* the lists of the seed pass, or 0 if there is none */
    u32 pass;
    float sigmas; /* as in lists.Request */
} SearchArguments;

#endif
