import { types } from "node:util";

import { InputError } from "./errors.js";
import { asNumber } from "./values.js";

/**
 * Takes a call's values out of their records. A field's value is the candidate's own, or else the
 * visitor's, or else what a sparse row leaves out, or else null if the field is optional.
 */
export class RequestReader {
  #names;
  #positionsByName;
  #sparse;
  // The last record's keys and their positions. Most records have the keys of the one before.
  #lastKeys = [];
  #lastPositions = [];

  constructor(columns, sparse) {
    this.#sparse = sparse;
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
      if (fallback !== undefined && this.#sparse?.named === false) {
        addEntry(this.#names[position], fallback, values);
      }
      for (let row = 0; row < values.length; row++) {
        if (values[row] !== undefined) continue;
        if (fallback === undefined) fallback = this.#absent(this.#names[position], optional);
        values[row] = fallback;
      }
    }
    return fields;
  }

  #absent(name, optional) {
    if (this.#sparse) return this.#sparse.absent_is_missing ? null : 0;
    if (optional.has(name)) return null;
    throw new InputError(
      `Field '${name}' is absent. Give null for a missing value, or make it optional.`,
    );
  }

  #gather(records) {
    const fields = new Array(this.#names.length);
    for (let row = 0; row < records.length; row++) {
      const record = records[row];
      if (typeof record !== "object" || record === null || Array.isArray(record)) {
        throw new InputError("A record must be an object or a Map of fields.");
      }
      if (this.#sparse) checkNames(record, this.#sparse);
      let at = 0;
      if (isPlain(record)) {
        // Going through the keys is several times as fast as asking for each field, and V8 has a
        // fast path for just this form of loop.
        for (const key in record) {
          if (!Object.prototype.hasOwnProperty.call(record, key)) continue;
          const position = this.#positionOf(key, at++);
          if (position >= 0) (fields[position] ??= new Array(records.length))[row] = record[key];
        }
        // The loop skips a property that is not enumerable.
        if (at === Object.getOwnPropertyNames(record).length) continue;
      } else if (record instanceof Map || types.isMap(record)) {
        for (const [key, value] of record) {
          const position = this.#positionOf(key, at++);
          if (position >= 0) (fields[position] ??= new Array(records.length))[row] = value;
        }
        continue;
      }
      for (let position = 0; position < fields.length; position++) {
        const value = propertyOf(record, this.#names[position]);
        if (value !== undefined) (fields[position] ??= new Array(records.length))[row] = value;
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

/** Whether an object can have no fields but its own properties. */
function isPlain(record) {
  const prototype = Object.getPrototypeOf(record);
  return (prototype === Object.prototype || prototype === null) && !types.isProxy(record);
}

/** What every object inherits, such as `constructor`, is no field. */
function propertyOf(record, name) {
  return name in Object.prototype && !Object.hasOwn(record, name) ? undefined : record[name];
}

/** Hashed features that collide add up, so the visitor's entry is added to each candidate's. */
function addEntry(name, entry, values) {
  for (let row = 0; row < values.length; row++) {
    if (values[row] === undefined) continue;
    values[row] = asNumber({ name }, entry) + asNumber({ name }, values[row]);
  }
}

/** No field of a sparse row is required, so one that is misnamed would else go unnoticed. */
function checkNames(record, { named, width }) {
  if (named) return;
  for (const name of types.isMap(record) ? record.keys() : Object.keys(record)) {
    if (!/^x(0|[1-9]\d*)$/.test(name) || Number(name.slice(1)) >= width) {
      throw new InputError(
        `Field '${name}' is no column of the sparse rows, which have x0 to x${width - 1}.`,
      );
    }
  }
}
