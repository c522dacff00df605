// One loaded model file.
import protobuf from "protobufjs/light.js";

import { InputError, ModelError } from "./errors.js";
import { encode } from "./values.js";

const FORMAT = 1;
const TOLERANCE = 1e-7;
const OUTPUTS = ["prediction", "raw"];

// ONNX Runtime for JavaScript does not expose metadata. These are the parts of ONNX that hold it.
const ModelProto = new protobuf.Type("ModelProto")
  .add(new protobuf.Field("metadata", 14, "Entry", "repeated"))
  .add(
    new protobuf.Type("Entry")
      .add(new protobuf.Field("key", 1, "string"))
      .add(new protobuf.Field("value", 2, "string")),
  );
new protobuf.Root().add(ModelProto);

export class Version {
  #runtime;
  #session;
  #inputs = new Map();
  #running = new Set();

  /** Load a model with this build of ONNX Runtime, and run its self-test. */
  static async load(runtime, bytes, threads) {
    const description = readDescription(bytes);
    const session = await runtime.InferenceSession.create(bytes, { intraOpNumThreads: threads });
    try {
      const version = new Version(runtime, session, description);
      await version.#selfTest();
      return version;
    } catch (error) {
      await session.release();
      throw error;
    }
  }

  constructor(runtime, session, description) {
    this.#runtime = runtime;
    this.#session = session;
    this.description = description;
    for (const column of description.columns) {
      if (!this.#inputs.has(column.input)) this.#inputs.set(column.input, []);
      this.#inputs.get(column.input).push(column);
    }
  }

  /** Score records, taking from `shared` the fields that they lack. */
  async score(shared, records, optional) {
    if (records.length === 0) return [];
    const feed = Object.create(null);
    for (const [name, columns] of this.#inputs) {
      feed[name] = this.#tensor(columns, shared, records, optional);
    }
    const run = this.#session.run(feed, OUTPUTS);
    this.#running.add(run);
    const { prediction, raw } = await run.finally(() => this.#running.delete(run));
    const { model_id: modelId, outputs } = this.description;
    const rowOf = ({ data }, row) => Array.from(data.subarray(row * outputs, (row + 1) * outputs));
    return Array.from({ length: prediction.dims[0] }, (_, row) => ({
      modelId,
      prediction: rowOf(prediction, row),
      raw: rowOf(raw, row),
    }));
  }

  /** Free the model once the calls in progress have ended. */
  async release() {
    await Promise.allSettled(this.#running);
    await this.#session.release();
  }

  #tensor(columns, shared, records, optional) {
    const { dtype } = this.description;
    const [type, Cells] = {
      numeric: [dtype, dtype === "float32" ? Float32Array : Float64Array],
      string: ["string", Array],
      integer: ["int64", BigInt64Array],
    }[columns[0].kind];
    const cells = new Cells(records.length * columns.length);
    columns.forEach((column, place) => {
      let fallback = field(shared, column.name);
      if (fallback === undefined && optional.has(column.name)) fallback = null;
      if (fallback !== undefined) fallback = encode(column, fallback);
      for (let row = 0; row < records.length; row++) {
        const value = field(records[row], column.name);
        if (value === undefined && fallback === undefined) {
          throw new InputError(
            `Field '${column.name}' is absent. Give null for a missing value, or make it optional.`,
          );
        }
        const cell = value === undefined ? fallback : encode(column, value);
        cells[row * columns.length + place] = cell;
      }
    });
    return new this.#runtime.Tensor(type, cells, [records.length, columns.length]);
  }

  async #selfTest() {
    const { columns, self_test: test } = this.description;
    const typed = (value, at) =>
      value !== null && columns[at].kind === "integer" ? BigInt(value) : value;
    const records = test.rows.map((row) =>
      Object.fromEntries(row.map((value, at) => [columns[at].name, typed(value, at)])),
    );
    const scores = await this.score({}, records, new Set());
    for (const output of OUTPUTS) {
      const found = scores.flatMap((score) => score[output]);
      const expected = test[output].flat();
      const isClose = (want, at) =>
        Math.abs(found[at] - want) <= TOLERANCE * Math.max(1, Math.abs(want));
      if (found.length !== expected.length || !expected.every(isClose)) {
        throw new ModelError("it fails its self-test");
      }
    }
  }
}

function field(record, name) {
  if (record instanceof Map) return record.get(name);
  if (typeof record !== "object" || record === null || Array.isArray(record)) {
    throw new InputError("A record must be an object or a Map of fields.");
  }
  return Object.hasOwn(record, name) ? record[name] : undefined;
}

function readDescription(bytes) {
  const entry = ModelProto.decode(bytes).metadata.find(({ key }) => key === "gbdtlr");
  if (!entry) throw new ModelError("it has no gbdtlr metadata; export it with gbdtlr-export");
  const description = JSON.parse(entry.value);
  if (description.format !== FORMAT) {
    throw new ModelError(`its metadata has format ${description.format}; upgrade this library`);
  }
  return description;
}
