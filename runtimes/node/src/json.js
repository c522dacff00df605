import { isInteger, parse } from "lossless-json";

/** Parse JSON without rounding 64-bit ids, as JSON.parse would. */
export function parseRecord(line) {
  const isLong = (text) => isInteger(text) && !Number.isSafeInteger(Number(text));
  return parse(line, null, (text) => (isLong(text) ? BigInt(text) : Number(text)));
}
