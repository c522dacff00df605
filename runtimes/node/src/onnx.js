// A model that is an ONNX graph.
import protobuf from "protobufjs/light.js";

import { ModelError } from "./errors.js";
import { RequestReader } from "./request.js";
import { putScores } from "./scores.js";
import { asId, asNumber, asText, utf8 } from "./values.js";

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

export class OnnxVersion {
  #runtime;
  #session;
  #reader;
  // The positions of the fields that each input carries.
  #inputs = new Map();
  #running = new Set();

  /** Load a model with this build of ONNX Runtime, and run its self-test. */
  static async load(runtime, bytes, threads) {
    const description = readDescription(bytes);
    const session = await runtime.InferenceSession.create(bytes, { intraOpNumThreads: threads });
    try {
      const version = new OnnxVersion(runtime, session, description);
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
    this.#reader = new RequestReader(description.columns, description.sparse);
    description.columns.forEach(({ input }, position) => {
      if (!this.#inputs.has(input)) this.#inputs.set(input, []);
      this.#inputs.get(input).push(position);
    });
  }

  /** Score at least one candidate, taking from the visitor the fields that it lacks. */
  async score(visitor, candidates, optional) {
    const rows = candidates.length;
    const fields = this.#reader.read(visitor, candidates, optional);
    const feed = Object.create(null);
    for (const [name, positions] of this.#inputs) {
      feed[name] = this.#tensor(positions, fields, rows);
    }
    const run = this.#session.run(feed, OUTPUTS);
    this.#running.add(run);
    const { prediction, raw } = await run.finally(() => this.#running.delete(run));
    return putScores([], 0, rows, this.description, prediction.data, raw.data);
  }

  /** Free the model once the calls in progress have ended. */
  async release() {
    await Promise.allSettled(this.#running);
    await this.#session.release();
  }

  #tensor(positions, fields, rows) {
    const { dtype, columns } = this.description;
    const [type, Data, encode] = {
      numeric: [dtype, dtype === "float32" ? Float32Array : Float64Array, asNumber],
      string: ["string", Array, encodeText],
      integer: ["int64", BigInt64Array, encodeId],
    }[columns[positions[0]].kind];
    const data = new Data(rows * positions.length);
    positions.forEach((position, at) => {
      const column = columns[position];
      const values = fields[position];
      const shared = values.length === 1 ? encode(column, values[0]) : undefined;
      for (let row = 0; row < rows; row++) {
        data[row * positions.length + at] = shared ?? encode(column, values[row]);
      }
    });
    return new this.#runtime.Tensor(type, data, [rows, positions.length]);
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

function encodeId(column, value) {
  return BigInt(asId(column, value) ?? column.missing);
}

// The binding would cut a string at NUL, so the graph knows such strings by a second spelling.
function encodeText(column, value) {
  const text = asText(column, value);
  if (text === null) return column.missing;
  return /[\0\ud800-\udfff]/.test(text) ? `\x1b${utf8(text).toString("hex")}` : text;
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
