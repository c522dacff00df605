// Prints the nanoseconds that each call takes. Arguments: model, records, records a call, calls.
import { readFileSync } from "node:fs";

import { parseRecord } from "../src/json.js";
import { Scorer } from "../src/scorer.js";

const [model, file, size, calls] = process.argv.slice(2);
const records = readFileSync(file, "utf8").trim().split("\n").map(parseRecord);
const scorer = await Scorer.open(model);
const times = [];
for (let call = 0; call < calls; call++) {
  const first = (call * size) % (records.length - size);
  const batch = records.slice(first, first + Number(size));
  const start = process.hrtime.bigint();
  await scorer.scoreBatch(batch);
  times.push(process.hrtime.bigint() - start);
}
console.log(times.join("\n"));
