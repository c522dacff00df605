// Times calls of any C function whose arguments are pointers and integers, with no Python between.
#include <stdint.h>
#include <time.h>

typedef int64_t word;
typedef int32_t function(word, word, word, word, word, word, word, word, word, word, word, word);

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

// Goes round `sets` sets of arguments. Returns the first status that is not 0.
int32_t timed_calls(function *call, word (*arguments)[12], word sets, word calls, word *times) {
  for (word at = 0; at < calls; at++) {
    word *a = arguments[at % sets], start = now();
    int32_t status = call(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11]);
    times[at] = now() - start;
    if (status) return status;
  }
  return 0;
}
