/* gbdtlr-export: the C interface of a native model library, version 1.
 *
 * Every library of this version has the same functions, so a program that is built against this
 * header works with any model.
 *
 *     size_t size = gbdtlr_workspace_size();
 *     gbdtlr_workspace *workspace = malloc(size);
 *     gbdtlr_init(workspace, size, 1);
 *
 *     gbdtlr_value record[2] = {{0}};
 *     gbdtlr_set(record, 2, "site", gbdtlr_text("a91f", 4));
 *     gbdtlr_set(record, 2, "bid", gbdtlr_number(0.25));
 *     double click;
 *     if (gbdtlr_score(workspace, record, 2, &click, NULL)) puts(gbdtlr_message(workspace));
 *
 * A sparse library has a field for just the columns that its model uses. There an absent field is an
 * entry that a sparse row leaves out: 0 or missing, as it was to the library that trained the model.
 *
 * The library allocates nothing, starts no threads and has no state of its own. Any number of
 * threads may call it at once, each with its own workspace.
 */
#ifndef GBDTLR_H
#define GBDTLR_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GBDTLR_ABI 1

/* The version that the library was built for. Use it only if that is GBDTLR_ABI. */
int32_t gbdtlr_abi(void);

/* What a function that returns int32_t reports. After an error, no result may be used. */
enum {
    GBDTLR_OK = 0,
    GBDTLR_BAD_VALUE = 1,     /* a field is absent, or holds what its column cannot take */
    GBDTLR_BAD_CALL = 2,      /* a null pointer, a wrong count, an unknown type, bad offsets */
    GBDTLR_BAD_WORKSPACE = 3, /* too small, not set up by this library, moved, or in use */
    GBDTLR_SELF_TEST_FAILED = 4
};

/* ---- The model ---- */

/* What a column holds.
 *
 *     kind      takes                                                  missing
 *     NUMERIC   any number                                             MISSING, NaN, ""
 *     STRING    UTF-8 text                                             MISSING, NaN, and "" unless
 *                                                                      that is a category
 *     INTEGER   signed or unsigned ids; a float only while it is       MISSING, NaN, "",
 *               whole and below 2^53 (2^24 for FLOAT32)                and the id -2^63 unless that
 *                                                                      is a category
 */
enum { GBDTLR_NUMERIC = 0, GBDTLR_STRING = 1, GBDTLR_INTEGER = 2 };

typedef struct {
    const char *name;
    int64_t kind;
} gbdtlr_field;

typedef struct {
    const char *id;   /* 64 hex digits: Model.id in Python */
    const char *link; /* "sigmoid", "softmax", "exp", "identity" or "calibrated" */
    int64_t outputs;  /* scores for each row: 1, or one for each class of a multiclass model */
    int64_t field_count;
    const gbdtlr_field *fields;
    int64_t class_count;        /* 0 for a regression */
    const char *const *classes; /* as text; a lone prediction is the probability of the second */
} gbdtlr_model;

/* The description, which lasts as long as the library is loaded. */
const gbdtlr_model *gbdtlr_describe(void);

/* Where a field is in `fields`, or -1 if the model has none of this name. Look it up once. */
int64_t gbdtlr_position(const char *name);

/* ---- Workspaces ---- */

/* Scratch memory for one call at a time. You own it: give it any alignment, do not move it, and
 * free it when you like. It serves only the loaded library that set it up. */
typedef struct gbdtlr_workspace gbdtlr_workspace;

size_t gbdtlr_workspace_size(void);

/* Sets a workspace up, with the fastest kernels that this processor runs. It takes far longer than
 * scoring a record, so keep workspaces: one for each thread, or a pool.
 *
 * `outputs` is how many scores a row you will have room for. Unless that is the model's number,
 * this call and every later one fail with GBDTLR_BAD_CALL. */
int32_t gbdtlr_init(gbdtlr_workspace *workspace, size_t size, int64_t outputs);

/* The same, with vectors of at most so many bits, such as 256 to stay clear of AVX-512. All
 * kernels give the same scores, to the bit. */
int32_t gbdtlr_init_narrow(gbdtlr_workspace *workspace, size_t size, int64_t outputs,
                           int32_t vector_bits);

/* The kernels in use: "AVX-512", "AVX2", "SSE2" or "NEON". NULL for a bad workspace. */
const char *gbdtlr_kernels(const gbdtlr_workspace *workspace);

/* Why the workspace's last call failed. Never NULL; good until its next call. */
const char *gbdtlr_message(const gbdtlr_workspace *workspace);

/* Scores rows that were stored with their answers, alone and in a batch. Call it after loading. */
int32_t gbdtlr_self_test(gbdtlr_workspace *workspace);

/* ---- Values ---- */

enum {
    GBDTLR_ABSENT = 0, /* not given: an error, unless a visitor gives it or the library is sparse */
    GBDTLR_MISSING = 1,
    GBDTLR_FLOAT64 = 2,
    GBDTLR_FLOAT32 = 3,
    GBDTLR_INT64 = 4, /* also a boolean, as 0 or 1 */
    GBDTLR_UINT64 = 5,
    GBDTLR_TEXT = 6,
    /* In columns only: */
    GBDTLR_LARGE_TEXT = 7,
    GBDTLR_INT32 = 8,
    GBDTLR_UINT32 = 9,
    GBDTLR_UINT8 = 10
};

/* 16 bytes. All zeros is an absent value. */
typedef struct {
    int32_t type;
    uint32_t length; /* of text, in bytes; it needs no NUL, and may hold one */
    union {
        double number;   /* FLOAT64; and FLOAT32, widened */
        int64_t integer; /* INT64; and the bits of a UINT64 */
        const char *text;
    } as;
} gbdtlr_value;

static inline gbdtlr_value gbdtlr_missing(void) {
    gbdtlr_value value = {GBDTLR_MISSING, 0, {0}};
    return value;
}

static inline gbdtlr_value gbdtlr_number(double number) {
    gbdtlr_value value = {GBDTLR_FLOAT64, 0, {number}};
    return value;
}

static inline gbdtlr_value gbdtlr_integer(int64_t integer) {
    gbdtlr_value value = {GBDTLR_INT64, 0, {0}};
    value.as.integer = integer;
    return value;
}

static inline gbdtlr_value gbdtlr_text(const char *text, uint32_t length) {
    gbdtlr_value value = {GBDTLR_TEXT, length, {0}};
    value.as.text = text;
    return value;
}

/* Sets a field by name, unless the model has none such. Where time counts, keep the positions. */
static inline void gbdtlr_set(gbdtlr_value *record, int64_t field_count, const char *name,
                              gbdtlr_value value) {
    int64_t position = gbdtlr_position(name);
    if (0 <= position && position < field_count) record[position] = value;
}

/* One field's values, laid out as in Arrow. */
typedef struct {
    int32_t type;            /* MISSING needs nothing else */
    int32_t is_constant;     /* whether the first value stands for every row */
    const void *values;      /* numbers; or the bytes of all strings, end to end */
    const void *offsets;     /* where each string starts, and the last ends: int32_t for TEXT,
                                int64_t for LARGE_TEXT */
    const uint8_t *validity; /* a bit for each value, lowest first, 0 if missing; or NULL */
    int64_t skip;            /* how many values come before the first row's */
    int64_t stride;          /* bytes from one number to the next, or 0 if they are adjacent */
} gbdtlr_column;

/* ---- Scoring ----
 *
 * `prediction` gets probabilities or a regression's values, and `raw` the scores ahead of the link.
 * Each has room for rows x outputs numbers, row by row, or is NULL if it is not wanted.
 * `field_count` must be the model's: it is there to catch a caller that was set up for another one.
 */

/* One record, with its values in the order of the model's fields. */
int32_t gbdtlr_score(gbdtlr_workspace *workspace, const gbdtlr_value *record, int64_t field_count,
                     double *prediction, double *raw);

/* One visitor and many candidates, or without a visitor any batch of records.
 *
 * `visitor` is a record, whose values are looked up once; or NULL. `candidates` has `width` values
 * for each row, those of the fields at `positions`. If `positions` is NULL they are whole records,
 * and `width` is `field_count`. A candidate's own value wins over the visitor's, unless ABSENT.
 * In a sparse library whose columns are numbered, the two add up, as hashed features do. */
int32_t gbdtlr_score_candidates(gbdtlr_workspace *workspace, const gbdtlr_value *visitor,
                                int64_t field_count, const gbdtlr_value *candidates,
                                const int64_t *positions, int64_t width, int64_t rows,
                                double *prediction, double *raw);

/* A column for each of the model's fields, in their order. Text goes to STRING fields only, and
 * numbers to the others. A visitor's fields are constant columns. */
int32_t gbdtlr_score_columns(gbdtlr_workspace *workspace, const gbdtlr_column *columns,
                             int64_t field_count, int64_t rows, double *prediction, double *raw);

/* A row-major matrix, for a model without STRING fields. */
int32_t gbdtlr_score_matrix(gbdtlr_workspace *workspace, const double *matrix, int64_t field_count,
                            int64_t rows, double *prediction, double *raw);

#ifdef __cplusplus
}
#endif
#endif
