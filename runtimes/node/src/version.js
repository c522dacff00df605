import { ModelError } from "./errors.js";
import { isLibrary } from "./seal.js";

/** Load a file of either kind. Each kind's dependencies are imported only once it is met. */
export async function loadVersion(bytes, threads) {
  if (isLibrary(bytes)) {
    const { NativeVersion } = await import("./native.js");
    return NativeVersion.load(bytes);
  }
  const { default: runtime } = await import("onnxruntime-node").catch((cause) => {
    if (cause.code !== "ERR_MODULE_NOT_FOUND") throw cause;
    throw new ModelError(
      "it is no native library, and an ONNX file needs ONNX Runtime; install onnxruntime-node",
      { cause },
    );
  });
  const { OnnxVersion } = await import("./onnx.js");
  return OnnxVersion.load(runtime, bytes, threads);
}
