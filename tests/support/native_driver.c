// driver LIBRARY RELOADS < records
// Reloads a library so often, and then scores the records in each way, each on a thread of its own.
// It writes the kernels' name on a line, and then each way's predictions and raw scores.
// Every buffer is allocated at its exact size, so that valgrind sees a read past its end.
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include HEADER

#define CALL(name) (__extension__(__typeof__(&gbdtlr_##name)) dlsym(library, "gbdtlr_" #name))
#define REQUIRE(condition) \
  if (!(condition)) fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)

enum { BY_RECORD, BY_CANDIDATES, BY_COLUMNS, WAYS };

static void *library;
static int64_t rows, fields, outputs;
static gbdtlr_value *records;
static gbdtlr_column *columns;
static double *scores;

static gbdtlr_workspace *new_workspace(void) {
  size_t size = CALL(workspace_size)();
  gbdtlr_workspace *workspace = malloc(size);
  REQUIRE(CALL(init)(workspace, size, CALL(describe)()->outputs) == GBDTLR_OK);
  return workspace;
}

static long resident_pages(void) {
  long size, resident;
  FILE *file = fopen("/proc/self/statm", "r");
  REQUIRE(fscanf(file, "%ld %ld", &size, &resident) == 2);
  fclose(file);
  return resident;
}

static void load(const char *path) {
  REQUIRE(library = dlopen(path, RTLD_NOW | RTLD_LOCAL));
  REQUIRE(CALL(abi)() == GBDTLR_ABI);
  gbdtlr_workspace *workspace = new_workspace();
  REQUIRE(CALL(self_test)(workspace) == GBDTLR_OK);
  free(workspace);
}

static void read_records(void) {
  REQUIRE(fread(&rows, sizeof rows, 1, stdin));
  records = malloc(rows * fields * sizeof *records);
  for (gbdtlr_value *value = records; value < records + rows * fields; value++) {
    REQUIRE(fread(value, sizeof *value, 1, stdin));
    if (value->type != GBDTLR_TEXT) continue;
    char *text = malloc(value->length);
    REQUIRE(fread(text, 1, value->length, stdin) == value->length);
    *value = gbdtlr_text(text, value->length);
  }
}

static gbdtlr_column column_of(int64_t field, int64_t kind) {
  int32_t *offsets = calloc(rows + 1, sizeof *offsets);
  uint8_t *validity = calloc((rows + 7) / 8, 1);
  for (int64_t row = 0; row < rows; row++)
    offsets[row + 1] = offsets[row] + records[row * fields + field].length;
  char *values = malloc(kind == GBDTLR_STRING ? offsets[rows] : rows * 8);
  for (int64_t row = 0; row < rows; row++) {
    gbdtlr_value value = records[row * fields + field];
    validity[row / 8] |= (value.type != GBDTLR_MISSING) << row % 8;
    if (kind != GBDTLR_STRING) memcpy(values + 8 * row, &value.as, 8);
    if (value.length) memcpy(values + offsets[row], value.as.text, value.length);
  }
  const int32_t types[] = {GBDTLR_FLOAT64, GBDTLR_TEXT, GBDTLR_INT64};
  return (gbdtlr_column){types[kind], 0, values, offsets, validity, 0, 0};
}

static void *score(void *argument) {
  intptr_t way = (intptr_t)argument;
  gbdtlr_workspace *workspace = new_workspace();
  double *prediction = scores + 2 * way * rows * outputs, *raw = prediction + rows * outputs;
  for (int64_t row = 0; way == BY_RECORD && row < rows; row++)
    REQUIRE(!CALL(score)(workspace, records + row * fields, fields, prediction + row * outputs,
                         raw + row * outputs));
  if (way == BY_CANDIDATES)
    REQUIRE(!CALL(score_candidates)(workspace, records, fields, records, NULL, fields, rows,
                                    prediction, raw));
  if (way == BY_COLUMNS)
    REQUIRE(!CALL(score_columns)(workspace, columns, fields, rows, prediction, raw));
  free(workspace);
  return NULL;
}

int main(int count, char **words) {
  REQUIRE(count == 3);
  long reloads = atol(words[2]), settled = 0;
  for (long reload = 0; reload < reloads; reload++) {
    load(words[1]);
    dlclose(library);
    if (reload == 10) settled = resident_pages();
  }
  REQUIRE(!settled || resident_pages() < settled + reloads / 10);
  load(words[1]);

  const gbdtlr_model *model = CALL(describe)();
  fields = model->field_count, outputs = model->outputs;
  read_records();
  columns = malloc(fields * sizeof *columns);
  for (int64_t field = 0; field < fields; field++)
    columns[field] = column_of(field, model->fields[field].kind);
  scores = malloc(WAYS * 2 * rows * outputs * sizeof *scores);
  pthread_t threads[WAYS];
  for (intptr_t way = 0; way < WAYS; way++) pthread_create(threads + way, NULL, score, (void *)way);
  for (int way = 0; way < WAYS; way++) pthread_join(threads[way], NULL);

  gbdtlr_workspace *workspace = new_workspace();
  puts(CALL(kernels)(workspace));
  free(workspace);
  return !fwrite(scores, WAYS * 2 * rows * outputs * sizeof *scores, 1, stdout);
}
