// A model that is a native library.
import { setImmediate } from "node:timers/promises";

import { InputError, ModelError } from "./errors.js";
import { loadLibrary } from "./library.js";
import { NativeColumns } from "./native-columns.js";
import { RequestReader } from "./request.js";
import { putScores } from "./scores.js";
import { readSeal } from "./seal.js";

const ABI = 1;
const BAD_VALUE = 1;
const PROCESSOR = { x64: "x86_64", arm64: "aarch64" }[process.arch] ?? process.arch;
const TARGET = `${process.platform}-${PROCESSOR}`;
// Longer requests go in parts, so that one large batch does not hold its memory for good.
const MOST_ROWS = 512;
// The event loop gets a turn this often, or a loop of awaited calls would hold up I/O and reloads.
const ROWS_PER_TURN = 2048;

/** A call runs to its end before the next starts, so one workspace serves them all. */
export class NativeVersion {
  #library;
  #reader;
  #workspace;
  #columns;
  #prediction;
  #raw;
  #rowsThisTurn = 0;

  static async load(bytes) {
    const description = readSeal(bytes);
    if (description.abi !== ABI) {
      throw new ModelError(`it has ABI ${description.abi}; upgrade this library`);
    }
    if (description.target !== TARGET) {
      throw new ModelError(
        `it was built for the target ${description.target}, but this machine is ${TARGET}`,
      );
    }
    const library = await loadLibrary(bytes);
    try {
      return new NativeVersion(library, description);
    } catch (error) {
      library.unload();
      throw error;
    }
  }

  constructor(library, description) {
    if (library.abi() !== ABI || library.modelId() !== description.model_id) {
      throw new ModelError("its code and its metadata are of different models");
    }
    this.description = description;
    this.#library = library;
    this.#reader = new RequestReader(description.columns, description.sparse);
    this.#workspace = new ArrayBuffer(library.workspaceSize());
    this.#columns = new NativeColumns(description.columns);
    this.#prediction = new Float64Array(MOST_ROWS * description.outputs);
    this.#raw = new Float64Array(MOST_ROWS * description.outputs);
    this.#check(library.init(this.#workspace, this.#workspace.byteLength, description.outputs));
    if (library.selfTest(this.#workspace) !== 0) {
      throw new ModelError(`it fails its self-test: ${library.message(this.#workspace)}`);
    }
  }

  /** Score at least one candidate, taking from the visitor the fields that they lack. */
  score(visitor, candidates, optional) {
    const scores = new Array(candidates.length);
    for (let first = 0; first < candidates.length; first += MOST_ROWS) {
      const part = candidates.slice(first, first + MOST_ROWS);
      const fields = this.#reader.read(visitor, part, optional);
      this.#columns.write(fields);
      this.#check(
        this.#library.scoreColumns(
          this.#workspace,
          this.#columns.address,
          fields.length,
          part.length,
          this.#prediction,
          this.#raw,
        ),
      );
      putScores(scores, first, part.length, this.description, this.#prediction, this.#raw);
    }
    this.#rowsThisTurn += scores.length;
    if (this.#rowsThisTurn < ROWS_PER_TURN) return scores;
    this.#rowsThisTurn = 0;
    return setImmediate(scores);
  }

  release() {
    this.#library.unload();
  }

  #check(status) {
    if (status === 0) return;
    throw new (status === BAD_VALUE ? InputError : Error)(this.#library.message(this.#workspace));
  }
}
