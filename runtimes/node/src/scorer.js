import { readFile } from "node:fs/promises";

import { breakingChanges } from "./changes.js";
import { InputError, ModelError } from "./errors.js";
import { loadVersion } from "./version.js";

export { InputError, ModelError };

/** Scores records by field name. The methods are documented in scorer.d.ts. */
export class Scorer {
  #version;
  #optional;
  #threads;
  #changes = Promise.resolve();

  static async open(path, { optional = [], threads = 1 } = {}) {
    const scorer = new Scorer();
    scorer.#optional = new Set(optional);
    scorer.#threads = threads;
    scorer.#version = await scorer.#load(path);
    const unknown = [...optional].find((name) => !scorer.columns.some((c) => c.name === name));
    if (unknown !== undefined) {
      await scorer.close();
      throw new InputError(`The model has no field '${unknown}' to make optional.`);
    }
    return scorer;
  }

  get modelId() {
    return this.#current.description.model_id;
  }

  get columns() {
    return this.#current.description.columns.map(({ name, kind }) => ({ name, kind }));
  }

  get classes() {
    return this.#current.description.classes?.slice() ?? null;
  }

  async score(record) {
    return (await this.scoreBatch([record]))[0];
  }

  scoreBatch(records) {
    return this.scoreCandidates({}, records);
  }

  async scoreCandidates(visitor, candidates) {
    if (!Array.isArray(candidates)) throw new InputError("Give the records as an array.");
    const version = this.#current;
    return candidates.length === 0 ? [] : version.score(visitor, candidates, this.#optional);
  }

  reload(path) {
    return this.#inTurn(() => this.#switchTo(path, { force: false }));
  }

  forceReload(path) {
    return this.#inTurn(() => this.#switchTo(path, { force: true }));
  }

  close() {
    return this.#inTurn(async () => {
      const previous = this.#version;
      this.#version = undefined;
      await previous?.release();
    });
  }

  get #current() {
    if (!this.#version) throw new Error("The scorer is closed.");
    return this.#version;
  }

  // Without turns, a slow reload could undo a later one.
  #inTurn(change) {
    const done = this.#changes.then(change);
    this.#changes = done.catch(() => {});
    return done;
  }

  async #switchTo(path, { force }) {
    const previous = this.#current;
    const next = await this.#load(path);
    const changes = breakingChanges(previous.description, next.description, this.#optional);
    if (changes.length > 0 && !force) {
      await next.release();
      throw new ModelError(
        `Cannot switch to ${path}: it would break callers: ${changes.join("; ")}. ` +
          "Once they are ready, use forceReload.",
      );
    }
    this.#version = next;
    await previous.release();
  }

  async #load(path) {
    try {
      return await loadVersion(await readFile(path), this.#threads);
    } catch (cause) {
      throw new ModelError(`Cannot use ${path} as a model: ${cause.message}`, { cause });
    }
  }
}
