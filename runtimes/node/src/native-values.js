import koffi from "koffi";

import { asId, asNumber, asText, utf8 } from "./values.js";

const MISSING = 1;
const FLOAT64 = 2;
const INT64 = 4;
const TEXT = 6;
const VALUE_BYTES = 16;
// Up to this length, copying letter by letter beats a call into Node.
const SHORT_TEXT = 48;

/** A request as arguments of gbdtlr_score_candidates, in one block of memory. */
export class NativeValues {
  /** The addresses of what was last written; null for no visitor. */
  visitor;
  candidates;
  positions;

  #columns;
  #candidatesAt;
  #positionsAt;
  #visitorAddress;
  // Views of the block, which has the visitor, the positions, the candidates and then all text.
  #bytes;
  #words;
  #numbers;
  #ids;
  #address;
  #textEnd;

  constructor(columns) {
    // Copies of one shape, with kinds that are interned, keep the loop below fast.
    const kinds = { numeric: "numeric", string: "string", integer: "integer" };
    this.#columns = columns.map(({ name, kind }) => ({ name, kind: kinds[kind] }));
    this.#positionsAt = columns.length;
    this.#candidatesAt = 2 * columns.length;
    this.#allocate(4096);
  }

  /** Write the visitor and so many rows of a request. */
  write(request, first, rows) {
    const textStart = VALUE_BYTES * (this.#candidatesAt + rows * request.varying.length);
    this.#textEnd = textStart;
    // A new block moves the text, so what did not fit is written again.
    for (;;) {
      if (this.#textEnd > this.#bytes.length) this.#allocate(2 * this.#textEnd);
      this.#textEnd = textStart;
      this.#writeValues(request, first, rows);
      if (this.#textEnd <= this.#bytes.length) break;
    }
    this.visitor = request.shared.length > 0 ? this.#visitorAddress : null;
  }

  #writeValues({ visitor, shared, varying, cells }, first, rows) {
    const width = varying.length;
    const words = this.#words;
    for (const position of shared) this.#put(position, position, visitor[position]);
    for (let place = 0; place < width; place++) {
      words[4 * varying[place]] = 0; // absent from the visitor
      words[4 * this.#positionsAt + 2 * place] = varying[place];
    }
    for (let row = 0, slot = this.#candidatesAt, cell = first * width; row < rows; row++) {
      for (let place = 0; place < width; place++) this.#put(slot++, varying[place], cells[cell++]);
    }
  }

  #put(slot, position, value) {
    const column = this.#columns[position];
    const words = this.#words;
    if (column.kind === "numeric") {
      words[4 * slot] = FLOAT64;
      this.#numbers[2 * slot + 1] = asNumber(column, value);
    } else if (column.kind === "string") {
      const text = asText(column, value);
      words[4 * slot] = text === null ? MISSING : TEXT;
      if (text === null) return;
      this.#putWhole(slot, this.#address + this.#textEnd);
      words[4 * slot + 1] = this.#append(text);
    } else {
      const id = asId(column, value);
      words[4 * slot] = id === null ? MISSING : INT64;
      if (typeof id === "number") this.#putWhole(slot, id);
      else if (id !== null) this.#ids[2 * slot + 1] = id;
    }
  }

  // In two halves, which saves making a BigInt.
  #putWhole(slot, number) {
    this.#words[4 * slot + 2] = number;
    this.#words[4 * slot + 3] = Math.floor(number / 2 ** 32);
  }

  // Returns the text's length in bytes. What lies past the block's end is counted but not written.
  #append(text) {
    const bytes = this.#bytes;
    const start = this.#textEnd;
    let length = text.length;
    let bits = 0x80;
    if (length <= SHORT_TEXT && start + length <= bytes.length) {
      bits = 0;
      for (let at = 0; at < length; at++) {
        const letter = text.charCodeAt(at);
        bytes[start + at] = letter;
        bits |= letter;
      }
    }
    if (bits >= 0x80) {
      const encoded = utf8(text);
      length = encoded.length;
      if (start + length <= bytes.length) bytes.set(encoded, start);
    }
    this.#textEnd = start + length;
    return length;
  }

  #allocate(size) {
    const block = new ArrayBuffer(VALUE_BYTES * Math.ceil(size / VALUE_BYTES));
    this.#bytes = new Uint8Array(block);
    this.#words = new Int32Array(block);
    this.#numbers = new Float64Array(block);
    this.#ids = new BigInt64Array(block);
    const address = koffi.address(block);
    this.#address = Number(address);
    this.#visitorAddress = address;
    this.positions = address + BigInt(VALUE_BYTES * this.#positionsAt);
    this.candidates = address + BigInt(VALUE_BYTES * this.#candidatesAt);
  }
}
