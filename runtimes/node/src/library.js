import { writeFile } from "node:fs/promises";

import koffi from "koffi";

const MFD_CLOEXEC = 1;

const libc = koffi.load(null);
const memfdCreate = libc.func("int memfd_create(const char *, unsigned int)");
const close = libc.func("int close(int)");

/**
 * Load the functions of gbdtlr.h from a copy in memory. The file's own path will not do: dlopen
 * gives the old library for a path that it has seen, and overwriting a file kills a process that
 * has it mapped.
 */
export async function loadLibrary(bytes) {
  // Open for as long as the library is loaded, so that no other copy gets its path.
  const descriptor = memfdCreate("gbdtlr", MFD_CLOEXEC);
  if (descriptor < 0) throw new Error(`memfd_create failed with errno ${koffi.errno()}`);
  let library;
  const unload = () => {
    library?.unload();
    close(descriptor);
  };
  try {
    const path = `/proc/self/fd/${descriptor}`;
    await writeFile(path, bytes);
    library = koffi.load(path);
    return {
      abi: library.func("int32_t gbdtlr_abi()"),
      modelId: () => koffi.decode(library.func("void *gbdtlr_describe()")(), "const char *"),
      workspaceSize: library.func("size_t gbdtlr_workspace_size()"),
      init: library.func("int32_t gbdtlr_init(void *, size_t, int64_t)"),
      message: library.func("const char *gbdtlr_message(void *)"),
      selfTest: library.func("int32_t gbdtlr_self_test(void *)"),
      scoreColumns: library.func(
        "int32_t gbdtlr_score_columns(void *, void *, int64_t, int64_t, void *, void *)",
      ),
      unload,
    };
  } catch (error) {
    unload();
    throw error;
  }
}
