// Like bin/gbdtlr-score.js, on ONNX Runtime's WebAssembly build.
import { readFileSync } from "node:fs";
import { text } from "node:stream/consumers";

import * as runtime from "onnxruntime-web";

import { parseRecord } from "../src/json.js";
import { OnnxVersion } from "../src/onnx.js";

runtime.env.wasm.numThreads = 1;
const version = await OnnxVersion.load(runtime, readFileSync(process.argv[2]), 1);
const records = (await text(process.stdin)).trim().split("\n").map(parseRecord);
for (const { modelId, prediction, raw } of await version.score({}, records, new Set())) {
  console.log(JSON.stringify({ model_id: modelId, prediction, raw }));
}
