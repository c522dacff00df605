import { InputError } from "./errors.js";

/**
 * Takes a call's values out of their records. A field's value is the candidate's own, or else the
 * visitor's, or else null if the field is optional.
 */
export class RequestReader {
  #names;
  #positionsByName;
  // The last record's keys and their positions. Most records have the keys of the one before.
  #lastKeys = [];
  #lastPositions = [];

  constructor(columns) {
    this.#names = columns.map(({ name }) => name);
    this.#positionsByName = new Map(this.#names.map((name, position) => [name, position]));
  }

  /** For each of the model's fields, an array: a value for each row, or a single one for all. */
  read(visitor, candidates, optional) {
    const shared = this.#gather([visitor]);
    const fields = this.#gather(candidates);
    for (let position = 0; position < fields.length; position++) {
      const values = (fields[position] ??= [undefined]);
      let fallback = shared[position]?.[0];
      for (let row = 0; row < values.length; row++) {
        if (values[row] !== undefined) continue;
        if (fallback === undefined) fallback = absent(this.#names[position], optional);
        values[row] = fallback;
      }
    }
    return fields;
  }

  // Going through a record's keys is several times as fast as asking it for each field.
  #gather(records) {
    const fields = new Array(this.#names.length);
    for (let row = 0; row < records.length; row++) {
      const record = records[row];
      if (typeof record !== "object" || record === null || Array.isArray(record)) {
        throw new InputError("A record must be an object or a Map of fields.");
      }
      let at = 0;
      if (record instanceof Map) {
        for (const [key, value] of record) {
          const position = this.#positionOf(key, at++);
          if (position >= 0) (fields[position] ??= new Array(records.length))[row] = value;
        }
        continue;
      }
      // V8 has a fast path for just this form of loop.
      for (const key in record) {
        if (!Object.prototype.hasOwnProperty.call(record, key)) continue;
        const position = this.#positionOf(key, at++);
        if (position >= 0) (fields[position] ??= new Array(records.length))[row] = record[key];
      }
    }
    return fields;
  }

  // The position of a record's key number `at`, or -1 if the model has no such field.
  #positionOf(key, at) {
    if (at === this.#lastKeys.length || key !== this.#lastKeys[at]) {
      this.#lastKeys[at] = key;
      this.#lastPositions[at] = this.#positionsByName.get(key) ?? -1;
    }
    return this.#lastPositions[at];
  }
}

function absent(name, optional) {
  if (optional.has(name)) return null;
  throw new InputError(
    `Field '${name}' is absent. Give null for a missing value, or make it optional.`,
  );
}
