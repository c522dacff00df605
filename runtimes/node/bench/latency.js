// Prints each call's nanoseconds. Arguments: MODEL RECORDS.jsonl ROWS CALLS [VISITOR_FIELD ...]
import { readFileSync } from "node:fs";

import { parseRecord } from "../src/json.js";
import { Scorer } from "../src/scorer.js";

const [model, file, size, calls, ...visitorFields] = process.argv.slice(2);
const rows = Number(size);
const shared = new Set(rows === 1 ? [] : visitorFields);
const records = readFileSync(file, "utf8").trim().split("\n").map(parseRecord);
const fields = (record, isShared) =>
  Object.fromEntries(Object.entries(record).filter(([name]) => shared.has(name) === isShared));
const requests = [];
for (let first = 0; first + rows <= records.length; first += rows) {
  requests.push({
    visitor: fields(records[first], true),
    candidates: records.slice(first, first + rows).map((record) => fields(record, false)),
  });
}

const scorer = await Scorer.open(model);
const times = new BigInt64Array(Number(calls));
for (let call = 0; call < times.length; call++) {
  const { visitor, candidates } = requests[call % requests.length];
  const start = process.hrtime.bigint();
  await (rows === 1 ? scorer.score(candidates[0]) : scorer.scoreCandidates(visitor, candidates));
  times[call] = process.hrtime.bigint() - start;
}
await scorer.close();
console.log(times.join("\n"));
