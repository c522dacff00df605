import { InputError } from "./errors.js";

/**
 * Takes a call's values out of their records: a candidate's own, or else the visitor's, or else
 * null for an optional field. Fields are known by their positions among the model's columns.
 */
export class RequestReader {
  #names;
  #everyPosition;
  #positionsByName;
  // The last record's keys and their positions. Most records have the keys of the one before.
  #lastKeys = [];
  #lastPositions = [];

  constructor(columns) {
    this.#names = columns.map(({ name }) => name);
    this.#everyPosition = columns.map((_, position) => position);
    this.#positionsByName = new Map(this.#names.map((name, position) => [name, position]));
  }

  /**
   * `visitor` has values by position. `shared` lists the fields that only it gives, and `varying`
   * the others, whose values are in `cells`, row by row. `places` says where in a row, or is -1.
   */
  read(given, candidates, optional) {
    const visitor = new Array(this.#names.length);
    this.#copy(given, this.#everyPosition, visitor, 0);
    const request = this.#tryReading(visitor, [], candidates, optional);
    if (request) return request;
    const overridden = new Array(this.#names.length);
    for (const candidate of candidates) this.#copy(candidate, this.#everyPosition, overridden, 0);
    return this.#tryReading(visitor, overridden, candidates, optional);
  }

  // Gives up on finding that a candidate has a shared field.
  #tryReading(visitor, overridden, candidates, optional) {
    const [shared, varying, places] = [[], [], []];
    for (let position = 0; position < visitor.length; position++) {
      const isShared = visitor[position] !== undefined && overridden[position] === undefined;
      places.push(isShared ? -1 : varying.length);
      (isShared ? shared : varying).push(position);
    }
    const rows = candidates.length;
    const width = varying.length;
    const cells = new Array(rows * width);
    for (let row = 0; row < rows; row++) {
      const found = this.#copy(candidates[row], places, cells, row * width);
      if (found < 0) return null;
      for (let place = 0; found < width && place < width; place++) {
        if (cells[row * width + place] !== undefined) continue;
        cells[row * width + place] = this.#fallback(visitor, varying[place], optional);
      }
    }
    return { rows, visitor, shared, varying, places, cells };
  }

  // Returns how many fields were copied to their places, or -1 if one has no place.
  // Going through a record's keys is several times as fast as asking it for each field.
  #copy(record, places, cells, start) {
    if (typeof record !== "object" || record === null || Array.isArray(record)) {
      throw new InputError("A record must be an object or a Map of fields.");
    }
    const isMap = record instanceof Map;
    const keys = isMap ? [...record.keys()] : Object.getOwnPropertyNames(record);
    let found = 0;
    for (let at = 0; at < keys.length; at++) {
      const key = keys[at];
      if (at === this.#lastKeys.length || key !== this.#lastKeys[at]) {
        this.#lastKeys[at] = key;
        this.#lastPositions[at] = this.#positionsByName.get(key) ?? -1;
      }
      const position = this.#lastPositions[at];
      if (position < 0) continue;
      const value = isMap ? record.get(key) : record[key];
      if (value === undefined) continue;
      if (places[position] < 0) return -1;
      cells[start + places[position]] = value;
      found++;
    }
    return found;
  }

  #fallback(visitor, position, optional) {
    if (visitor[position] !== undefined) return visitor[position];
    const name = this.#names[position];
    if (optional.has(name)) return null;
    throw new InputError(
      `Field '${name}' is absent. Give null for a missing value, or make it optional.`,
    );
  }
}
