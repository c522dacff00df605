import assert from "node:assert/strict";
import { test } from "node:test";

import { Scorer } from "../src/scorer.js";
import { assertScores, lines, model } from "./suite.js";

for (const library of ["lightgbm", "xgboost"]) {
  test(`scores batches and candidates of sparse rows from ${library}`, async () => {
    const scorer = await Scorer.open(model(library));
    const [records, expected] = [lines(`${library}.jsonl`), lines(`${library}.expected.jsonl`)];
    assertScores(await scorer.scoreBatch(records), expected);
    assertScores(await scorer.scoreBatch(records.map((r) => new Map(Object.entries(r)))), expected);
    assertScores(await scorer.scoreCandidates(records[0], [{}, {}]), [expected[0], expected[0]]);
    await assert.rejects(scorer.scoreCandidates({ site: 1 }, records), /'site' is no column/);
    await assert.rejects(scorer.score(new Map([[7, 1]])), /'7' is no column/);
  });

  test(`a visitor's and a candidate's entries add up for ${library}`, async () => {
    const scorer = await Scorer.open(model(library));
    const [visitor] = lines(`${library}_visitor.jsonl`);
    const scores = await scorer.scoreCandidates(visitor, lines(`${library}.jsonl`));
    assertScores(scores, lines(`${library}_visitor.expected.jsonl`));
  });
}

test("a sparse version may use other columns, but not read rows in another way", async () => {
  const scorer = await Scorer.open(model("stump"));
  await scorer.reload(model("lightgbm"));
  for (const other of ["xgboost", "old"]) {
    await assert.rejects(scorer.reload(model(other)), /the form of the rows changed/);
  }
});
