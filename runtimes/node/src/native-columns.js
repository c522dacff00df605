import koffi from "koffi";

import { InputError } from "./errors.js";
import { asId, asNumber, asText, utf8 } from "./values.js";

const FLOAT64 = 2;
const INT64 = 4;
const TEXT = 6;
// Where the members of a gbdtlr_column are, in bytes. The last two stay 0.
const [TYPE, IS_CONSTANT, VALUES, OFFSETS, VALIDITY, COLUMN_BYTES] = [0, 4, 8, 16, 24, 48];
// Up to this length, copying letter by letter beats a call into Node.
const SHORT_TEXT = 48;

/** A request as an array of gbdtlr_column, followed by what they point to, in one block. */
export class NativeColumns {
  /** The address of what was last written. */
  address;

  #columns;
  #start;
  #bytes;
  #words;
  #numbers;
  #ids;

  constructor(columns) {
    this.#columns = columns;
    this.#allocate(COLUMN_BYTES * columns.length + 4096);
  }

  /** Write what a RequestReader has read. */
  write(fields) {
    // A new block has a new address, so what did not fit is written again.
    for (let size; (size = this.#putColumns(fields)) > this.#bytes.length; ) {
      this.#allocate(2 * size);
    }
  }

  // Returns the bytes needed. Typed arrays ignore what is written past their end.
  #putColumns(fields) {
    let end = COLUMN_BYTES * fields.length;
    for (let position = 0; position < fields.length; position++) {
      const column = this.#columns[position];
      const values = fields[position];
      const at = COLUMN_BYTES * position;
      const validity = aligned(end);
      const start = validity + aligned(Math.ceil(values.length / 8));
      for (let word = validity >> 2; word < start >> 2; word++) this.#words[word] = -1;
      end = start + 8 * values.length;
      this.#words[(at + IS_CONSTANT) >> 2] = values.length === 1 ? 1 : 0;
      this.#putWhole(at + VALIDITY, this.#start + validity);
      this.#putWhole(at + VALUES, this.#start + start);
      if (column.kind === "numeric") {
        this.#words[(at + TYPE) >> 2] = FLOAT64;
        this.#putNumbers(column, values, start);
      } else if (column.kind === "integer") {
        this.#words[(at + TYPE) >> 2] = INT64;
        this.#putIds(column, values, start, validity);
      } else {
        this.#words[(at + TYPE) >> 2] = TEXT;
        this.#putWhole(at + VALUES, this.#start);
        this.#putWhole(at + OFFSETS, this.#start + start);
        end = this.#putTexts(column, values, start, validity);
      }
    }
    return end;
  }

  #putNumbers(column, values, start) {
    const numbers = this.#numbers;
    for (let row = 0, at = start >> 3; row < values.length; row++) {
      numbers[at++] = asNumber(column, values[row]);
    }
  }

  #putIds(column, values, start, validity) {
    for (let row = 0; row < values.length; row++) {
      const id = asId(column, values[row]);
      if (id === null) this.#markMissing(validity, row);
      else if (typeof id === "number") this.#putWhole(start + 8 * row, id);
      else this.#ids[(start >> 3) + row] = id;
    }
  }

  // The offsets and then the text. Returns where that ends.
  #putTexts(column, values, start, validity) {
    const words = this.#words;
    let at = start >> 2;
    let end = (words[at++] = start + 4 * (values.length + 1));
    for (let row = 0; row < values.length; row++) {
      const text = asText(column, values[row]);
      if (text === null) this.#markMissing(validity, row);
      else end = this.#append(text, end);
      words[at++] = end;
    }
    return end;
  }

  #append(text, start) {
    const bytes = this.#bytes;
    if (text.length <= SHORT_TEXT) {
      let bits = 0;
      for (let at = 0; at < text.length; at++) {
        const letter = text.charCodeAt(at);
        bytes[start + at] = letter;
        bits |= letter;
      }
      if (bits < 0x80) return start + text.length;
    }
    const encoded = utf8(text);
    if (start + encoded.length <= bytes.length) bytes.set(encoded, start);
    return start + encoded.length;
  }

  #markMissing(validity, row) {
    this.#bytes[validity + (row >> 3)] &= ~(1 << (row & 7));
  }

  // In two halves, which saves making a BigInt.
  #putWhole(at, number) {
    this.#words[at >> 2] = number;
    this.#words[(at >> 2) + 1] = Math.floor(number / 2 ** 32);
  }

  #allocate(size) {
    if (size >= 2 ** 31) throw new InputError("The records hold too much text: the limit is 1 GB.");
    const block = new ArrayBuffer(aligned(size));
    this.#bytes = new Uint8Array(block);
    this.#words = new Int32Array(block);
    this.#numbers = new Float64Array(block);
    this.#ids = new BigInt64Array(block);
    this.address = koffi.address(block);
    this.#start = Number(this.address);
  }
}

function aligned(bytes) {
  return 8 * Math.ceil(bytes / 8);
}
