#!/usr/bin/env node
// Scores JSON Lines from standard input.
import { once } from "node:events";
import { createInterface } from "node:readline";

import { parseRecord } from "../src/json.js";
import { Scorer } from "../src/scorer.js";

const [path, ...optional] = process.argv.slice(2);
let number = 0;
try {
  if (!path) throw new Error("usage: gbdtlr-score MODEL [OPTIONAL_FIELD ...] < records.jsonl");
  const scorer = await Scorer.open(path, { optional });
  for await (const line of createInterface({ input: process.stdin, crlfDelay: Infinity })) {
    number++;
    const text = line.trim(); // also drops a byte order mark
    if (!text) continue;
    const { modelId, prediction, raw } = await scorer.score(parseRecord(text));
    const answer = JSON.stringify({ model_id: modelId, prediction, raw });
    if (!process.stdout.write(`${answer}\n`)) await once(process.stdout, "drain");
  }
  await scorer.close();
} catch (error) {
  console.error(number ? `line ${number}: ${error.message}` : error.message);
  process.exitCode = 2;
  process.stdin.destroy();
}
