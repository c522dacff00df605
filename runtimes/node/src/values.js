// The rules for one value, which are those of the Python package.
import { inspect } from "node:util";

import { InputError } from "./errors.js";

/** The number; NaN if it is missing. */
export function asNumber(column, value) {
  if (typeof value === "number") return value;
  if (value === null || value === "") return NaN;
  if (typeof value === "bigint" || typeof value === "boolean") return Number(value);
  throw mismatch(column, value, "a number");
}

/** The id, as a safe integer or a signed BigInt; null if it is missing. */
export function asId(column, value) {
  if (Number.isSafeInteger(value)) return value;
  if (isMissing(value) || value === "") return null;
  if (typeof value === "boolean") return Number(value);
  // An unsigned id is known by its 64 bits.
  if (typeof value === "bigint" && value >= -(2n ** 63n) && value < 2n ** 64n) {
    return BigInt.asIntN(64, value);
  }
  throw mismatch(column, value, "a whole-number id of up to 64 bits (a BigInt from 2^53 on)");
}

/** The text; null if it is missing. */
export function asText(column, value) {
  if (typeof value === "string") return value;
  if (isMissing(value)) return null;
  throw mismatch(column, value, "a string");
}

/** The text in UTF-8. Text with a lone surrogate has none, and gets a byte of no category. */
export function utf8(text) {
  return text.isWellFormed() ? Buffer.from(text) : Buffer.of(0xff);
}

function isMissing(value) {
  return value === null || Number.isNaN(value);
}

function mismatch(column, value, expected) {
  const shown = inspect(value, { depth: 0, maxStringLength: 40 });
  return new InputError(
    `Field '${column.name}' holds ${shown}, but the model expects ${expected}.`,
  );
}
