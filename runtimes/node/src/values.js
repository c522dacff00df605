// The rules for one value, which are those of the Python package.
import { inspect } from "node:util";

import { InputError } from "./errors.js";

const EXPECTED = {
  numeric: "a number",
  string: "a string",
  integer: "a whole-number id of up to 64 bits (a BigInt from 2^53 on)",
};

/** What goes into a column's tensor for this value. */
export function encode(column, value) {
  const isMissing =
    value === null || Number.isNaN(value) || (value === "" && column.kind !== "string");
  const type = typeof value;
  if (column.kind === "numeric") {
    if (isMissing) return NaN;
    if (type === "number" || type === "bigint" || type === "boolean") return Number(value);
  } else if (column.kind === "string") {
    if (isMissing) return column.missing;
    if (type === "string") return escaped(value);
  } else {
    if (isMissing) return BigInt(column.missing);
    if (Number.isSafeInteger(value) || type === "boolean") return BigInt(value);
    // An unsigned id is known by its 64 bits.
    if (type === "bigint" && value >= -(2n ** 63n) && value < 2n ** 64n) {
      return BigInt.asIntN(64, value);
    }
  }
  const shown = inspect(value, { depth: 0, maxStringLength: 40 });
  throw new InputError(
    `Field '${column.name}' holds ${shown}, but the model expects ${EXPECTED[column.kind]}.`,
  );
}

// The binding would cut a string at NUL, so the graph knows such strings by a second spelling.
function escaped(text) {
  return /[\0\ud800-\udfff]/.test(text) ? `\x1b${Buffer.from(text).toString("hex")}` : text;
}
