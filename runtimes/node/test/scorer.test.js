// Run by `make test-runtimes`, which writes the models and names their folder in GBDTLR_SUITE.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Worker } from "node:worker_threads";

import { parseRecord } from "../src/json.js";
import { InputError, ModelError, Scorer } from "../src/scorer.js";

const file = (name) => join(process.env.GBDTLR_SUITE, name);
const lines = (name) => readFileSync(file(name), "utf8").trim().split("\n").map(parseRecord);
const records = lines("old.jsonl");
const [old, fresh] = ["old", "new"].map((name) => lines(`${name}.expected.jsonl`));

function assertScores(scores, expected) {
  assert.equal(scores.length, expected.length);
  expected.forEach((want, row) => {
    assert.equal(scores[row].modelId, want.model_id);
    assert.ok(Math.abs(scores[row].prediction[0] - want.prediction[0]) <= 1e-7);
  });
}

test("describes the model and scores batches", async () => {
  const scorer = await Scorer.open(file("old.onnx"));
  assert.equal(scorer.modelId, old[0].model_id);
  assert.deepEqual(scorer.columns[1], { name: "site", kind: "string" });
  assert.deepEqual(scorer.classes, [0, 1]);
  assertScores(await scorer.scoreBatch(records), old);
  assertScores(await scorer.scoreBatch(records.map((r) => new Map(Object.entries(r)))), old);
  assert.deepEqual(await scorer.scoreBatch([]), []);
});

test("candidates take the visitor's fields unless they have their own", async () => {
  const scorer = await Scorer.open(file("old.onnx"));
  const candidates = records.map(({ site, price }) => ({ site, price }));
  const whole = candidates.map((candidate) => ({ ...records[0], ...candidate }));
  assert.deepEqual(
    await scorer.scoreCandidates(records[0], candidates),
    await scorer.scoreBatch(whole),
  );
});

test("takes NaN as missing, and refuses an id that a Number has rounded", async () => {
  const scorer = await Scorer.open(file("old.onnx"));
  const blank = (value) => scorer.score({ ...records[0], price: value, site: value, user: value });
  assert.deepEqual(await blank(NaN), await blank(null));
  await assert.rejects(scorer.score({ ...records[0], user: 2 ** 53 }), InputError);
});

test("keeps the old model when a new one is refused", async () => {
  const scorer = await Scorer.open(file("old.onnx"));
  for (const name of ["failing", "foreign", "truncated", "future", "absent"]) {
    await assert.rejects(scorer.reload(file(`${name}.onnx`)), ModelError);
    await assert.rejects(scorer.forceReload(file(`${name}.onnx`)), ModelError);
  }
  assertScores(await scorer.scoreBatch(records), old);
  await scorer.close();
  await assert.rejects(scorer.score(records[0]), /closed/);
});

test("refuses a version that would break callers unless forced", async () => {
  for (const { optional, from, to, causes, model_id: modelId } of lines("reloads.jsonl")) {
    const scorer = await Scorer.open(file("old.onnx"), { optional });
    await scorer.reload(file(from));
    const before = scorer.modelId;
    if (causes.length === 0) {
      await scorer.reload(file(to));
    } else {
      const namesCauses = (error) =>
        error instanceof ModelError && causes.every((cause) => error.message.includes(cause));
      await assert.rejects(scorer.reload(file(to)), namesCauses);
      assert.equal((await scorer.score(records[0])).modelId, before);
      await scorer.forceReload(file(to));
    }
    assert.equal(scorer.modelId, modelId);
    await scorer.close();
  }
});

test("answers each call from one version while reloading", async () => {
  const scorer = await Scorer.open(file("old.onnx"));
  let isReloading = true;
  const callers = Array.from({ length: 4 }, async () => {
    while (isReloading) {
      const scores = await scorer.scoreBatch(records);
      assertScores(scores, scores[0].modelId === old[0].model_id ? old : fresh);
    }
  });
  const reloads = ["new", "old", "new"].map((name) => scorer.reload(file(`${name}.onnx`)));
  await Promise.all([Promise.all(reloads).finally(() => (isReloading = false)), ...callers]);
  assertScores(await scorer.scoreBatch(records), fresh);
});

test("scores in several worker threads at once", async () => {
  const source = `
    const { parentPort, workerData: { library, model, records } } = require("node:worker_threads");
    import(library).then(async ({ Scorer }) => {
      const scorer = await Scorer.open(model);
      const scores = await scorer.scoreBatch(records);
      await scorer.close();
      parentPort.postMessage(scores);
    });`;
  const library = new URL("../src/scorer.js", import.meta.url).href;
  const workerData = { library, model: file("old.onnx"), records };
  const workers = Array.from({ length: 3 }, () => new Worker(source, { eval: true, workerData }));
  for (const [scores] of await Promise.all(workers.map((worker) => once(worker, "message")))) {
    assertScores(scores, old);
  }
});
