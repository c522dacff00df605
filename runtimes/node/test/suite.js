// `make test-runtimes` writes the models, names their folder in GBDTLR_SUITE, and runs the tests
// once for each GBDTLR_SUFFIX.
import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { parseRecord } from "../src/json.js";

export const suffix = process.env.GBDTLR_SUFFIX ?? ".onnx";
export const file = (name) => join(process.env.GBDTLR_SUITE, name);
export const model = (name) => file(name + suffix);
export const lines = (name) => readFileSync(file(name), "utf8").trim().split("\n").map(parseRecord);
export const records = lines("old.jsonl");
export const [old, fresh] = ["old", "new"].map((name) => lines(`${name}.expected.jsonl`));

export function assertScores(scores, expected) {
  assert.equal(scores.length, expected.length);
  expected.forEach((want, row) => {
    assert.equal(scores[row].modelId, want.model_id);
    assert.ok(Math.abs(scores[row].prediction[0] - want.prediction[0]) <= 1e-7);
  });
}

export function temporaryFolder(test) {
  const folder = mkdtempSync(join(tmpdir(), "gbdtlr-"));
  test.after(() => rmSync(folder, { recursive: true }));
  return folder;
}
