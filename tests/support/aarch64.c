// Puts an image of the kernels' memory at its address, runs a kernel, and writes the image back.
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

// Numba's convention: a place for the result and one for an exception come before the arguments.
int by_rows(void **, void **, long job, long call), by_blocks(void **, void **, long job, long call);

int main(int count, char **words) {
  long base = atol(words[1]), size = atol(words[2]), job = atol(words[3]), call = atol(words[4]);
  void *result, *exception;
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
  char *image = mmap((void *)base, size, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (image == MAP_FAILED || fread(image, 1, size, stdin) != size) return 1;
  if ((words[5][0] == 'b' ? by_blocks : by_rows)(&result, &exception, job, call)) return 1;
  return fwrite(image, 1, size, stdout) != size;
}
