/* The functions of gbdtlr.h. They pick the kernels, check a call, and word its error; the work is
 * done by entry_point.py. contents.py writes `gbdtlr_image`, and must match the structures here. */
#pragma GCC visibility push(default)
#include "gbdtlr.h"

/* No system header is at hand when building for another platform. */
void *memset(void *, int, size_t);
int strcmp(const char *, const char *);
int snprintf(char *, size_t, const char *, ...);
#pragma GCC visibility pop

enum { SCORE_RECORDS, SCORE_COLUMNS, SCORE_MATRIX, SELF_TEST };

typedef struct {
    int64_t action;
    const void *visitor, *data, *positions;
    int64_t width, rows;
    const double *prediction, *raw;
} request;

typedef struct {
    int64_t fault, field, row;
} outcome;

/* The kernels for one kind of processor. A workspace's memory starts with a copy of `words`, and
 * those at `inner_words` are offsets into it. The rest starts as zeros. */
typedef struct {
    const char *name;
    int64_t vector_bits;
    int32_t (*run)(outcome *, void **exception, void *memory, const request *);
    int64_t size, word_count;
    const int64_t *words;
    int64_t inner_count;
    const int64_t *inner_words;
} kernels;

extern __attribute__((visibility("hidden"))) const struct {
    gbdtlr_model model;
    int64_t kernel_count;
    const kernels *kernels; /* the widest first */
    const struct {
        int64_t status;
        const char *words;
    } *faults;
    int64_t test_rows;
    const gbdtlr_value *test_records;
    const double *test_prediction, *test_raw;
    uint64_t stamp; /* differs between any two builds, since they may load at one address in turn */
} gbdtlr_image;

#define image gbdtlr_image
#define CACHE_LINE 64

typedef struct {
    _Alignas(CACHE_LINE) uint64_t stamp;
    const kernels *kernels;
    int64_t outputs;
    int32_t is_in_use;
    char message[400];
} header;

static header *header_of(const gbdtlr_workspace *workspace) {
    return (header *)(((uintptr_t)workspace + CACHE_LINE - 1) & -(uintptr_t)CACHE_LINE);
}

static uint64_t stamp_for(const header *head) {
    return image.stamp ^ (uintptr_t)head ^ (uintptr_t)&image * 0x9E3779B97F4A7C15;
}

static header *checked(const gbdtlr_workspace *workspace) {
    header *head = header_of(workspace);
    return workspace && head->stamp == stamp_for(head) ? head : NULL;
}

#ifdef __x86_64__
#include <cpuid.h>

static int has(uint32_t found, uint32_t wanted) { return (found & wanted) == wanted; }

/* The levels x86-64-v3 and v4 of platforms.py, with registers that the system saves. */
static int32_t widest_vectors(void) {
    uint32_t a, b, c, d, saved;
    const uint32_t basic = bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_AVX |
                           bit_FMA | bit_F16C | bit_MOVBE | bit_OSXSAVE;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has(c, basic)) return 128;
    if (!__get_cpuid(0x80000001, &a, &b, &c, &d) || !has(c, bit_LZCNT)) return 128;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return 128;
    if (!has(b, bit_AVX2 | bit_BMI | bit_BMI2) || !has(saved, 0x06)) return 128;
    const uint32_t v4 = bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL;
    return has(b, v4) && has(saved, 0xE0) ? 512 : 256;
}

/* SSE2 has no instruction for this, and the library does without libm. */
double trunc(double x) { return __builtin_fabs(x) < 0x1p52 ? __builtin_copysign((int64_t)x, x) : x; }
#else
static int32_t widest_vectors(void) { return 128; }
#endif

int32_t gbdtlr_abi(void) { return GBDTLR_ABI; }

const gbdtlr_model *gbdtlr_describe(void) { return &image.model; }

int64_t gbdtlr_position(const char *name) {
    for (int64_t field = 0; name && field < image.model.field_count; field++)
        if (!strcmp(name, image.model.fields[field].name)) return field;
    return -1;
}

size_t gbdtlr_workspace_size(void) {
    int64_t most = 0;
    for (int64_t at = 0; at < image.kernel_count; at++)
        if (image.kernels[at].size > most) most = image.kernels[at].size;
    return CACHE_LINE + sizeof(header) + most;
}

int32_t gbdtlr_init(gbdtlr_workspace *workspace, size_t size, int64_t outputs) {
    return gbdtlr_init_narrow(workspace, size, outputs, INT32_MAX);
}

int32_t gbdtlr_init_narrow(gbdtlr_workspace *workspace, size_t size, int64_t outputs,
                           int32_t vector_bits) {
    if (!workspace) return GBDTLR_BAD_WORKSPACE;
    if (size < gbdtlr_workspace_size()) {
        memset(workspace, 0, size); /* so that later calls refuse it */
        return GBDTLR_BAD_WORKSPACE;
    }
    const kernels *chosen = image.kernels, *last = chosen + image.kernel_count - 1;
    int32_t widest = widest_vectors();
    while (chosen < last && (chosen->vector_bits > widest || chosen->vector_bits > vector_bits))
        chosen++;

    header *head = header_of(workspace);
    int64_t *memory = (int64_t *)(head + 1);
    memset(head, 0, sizeof(header) + chosen->size);
    for (int64_t at = 0; at < chosen->word_count; at++) memory[at] = chosen->words[at];
    for (int64_t at = 0; at < chosen->inner_count; at++)
        memory[chosen->inner_words[at]] += (intptr_t)memory;
    head->kernels = chosen;
    head->outputs = outputs;
    head->stamp = stamp_for(head);
    /* A call with no rows only makes the checks. */
    return gbdtlr_score_matrix(workspace, NULL, image.model.field_count, 0, NULL, NULL);
}

const char *gbdtlr_kernels(const gbdtlr_workspace *workspace) {
    return checked(workspace) ? checked(workspace)->kernels->name : NULL;
}

const char *gbdtlr_message(const gbdtlr_workspace *workspace) {
    header *head = checked(workspace);
    if (!head) return "the workspace was not set up by this library's gbdtlr_init, or has moved";
    return __atomic_load_n(&head->is_in_use, __ATOMIC_ACQUIRE)
               ? "the workspace is in use; give each thread its own"
               : head->message;
}

#define SAY(head, ...) snprintf(head->message, sizeof head->message, __VA_ARGS__)

static int32_t report(header *head, outcome result) {
    const char *words = image.faults[result.fault].words;
    const char *name = result.field < 0 ? NULL : image.model.fields[result.field].name;
    if (!name)
        SAY(head, "%s", words);
    else if (result.row < 0)
        SAY(head, "field '%.200s' %s", name, words);
    else
        SAY(head, "row %lld: field '%.200s' %s", (long long)result.row, name, words);
    return image.faults[result.fault].status;
}

static int32_t check_and_run(header *head, int64_t field_count, const request *call) {
    long long fields = image.model.field_count, width = call->width;
    if (head->outputs != image.model.outputs)
        SAY(head, "the model gives %lld scores a row, not %lld", (long long)image.model.outputs,
            (long long)head->outputs);
    else if (field_count != fields)
        SAY(head, "the model has %lld fields, not %lld", fields, (long long)field_count);
    else if (call->rows < 0)
        SAY(head, "the number of rows is negative");
    else if (width < 0 || width > fields)
        SAY(head, "a candidate has %lld values, and the model %lld fields", width, fields);
    else if (width && width < fields && !call->positions)
        SAY(head, "candidates with %lld of the %lld fields need their positions", width, fields);
    else if (call->rows && width && !call->data)
        SAY(head, "the data is a null pointer");
    else if (!call->rows)
        return GBDTLR_OK;
    else {
        outcome result;
        void *exception;
        head->kernels->run(&result, &exception, head + 1, call);
        return result.fault ? report(head, result) : GBDTLR_OK;
    }
    return GBDTLR_BAD_CALL;
}

static int32_t serve(gbdtlr_workspace *workspace, int64_t field_count, request call) {
    header *head = checked(workspace);
    /* The kernels trust their scratch space, so two calls must never share it. */
    if (!head || __atomic_exchange_n(&head->is_in_use, 1, __ATOMIC_ACQUIRE))
        return GBDTLR_BAD_WORKSPACE;
    head->message[0] = 0;
    int32_t status = check_and_run(head, field_count, &call);
    __atomic_store_n(&head->is_in_use, 0, __ATOMIC_RELEASE);
    return status;
}

int32_t gbdtlr_self_test(gbdtlr_workspace *workspace) {
    int64_t fields = image.model.field_count;
    return serve(workspace, fields,
                 (request){SELF_TEST, NULL, image.test_records, NULL, fields, image.test_rows,
                           image.test_prediction, image.test_raw});
}

int32_t gbdtlr_score(gbdtlr_workspace *workspace, const gbdtlr_value *record, int64_t field_count,
                     double *prediction, double *raw) {
    return serve(workspace, field_count,
                 (request){SCORE_RECORDS, NULL, record, NULL, field_count, 1, prediction, raw});
}

int32_t gbdtlr_score_candidates(gbdtlr_workspace *workspace, const gbdtlr_value *visitor,
                                int64_t field_count, const gbdtlr_value *candidates,
                                const int64_t *positions, int64_t width, int64_t rows,
                                double *prediction, double *raw) {
    request call = {SCORE_RECORDS, visitor, candidates, positions, width, rows, prediction, raw};
    return serve(workspace, field_count, call);
}

int32_t gbdtlr_score_columns(gbdtlr_workspace *workspace, const gbdtlr_column *columns,
                             int64_t field_count, int64_t rows, double *prediction, double *raw) {
    return serve(workspace, field_count,
                 (request){SCORE_COLUMNS, NULL, columns, NULL, field_count, rows, prediction, raw});
}

int32_t gbdtlr_score_matrix(gbdtlr_workspace *workspace, const double *matrix, int64_t field_count,
                            int64_t rows, double *prediction, double *raw) {
    return serve(workspace, field_count,
                 (request){SCORE_MATRIX, NULL, matrix, NULL, field_count, rows, prediction, raw});
}
