import assert from "node:assert/strict";
import { once } from "node:events";
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { runInNewContext } from "node:vm";
import { Worker } from "node:worker_threads";

import { RequestReader } from "../src/request.js";
import { InputError, ModelError, Scorer } from "../src/scorer.js";
import { assertScores, file, fresh, lines, model, old, records, temporaryFolder } from "./suite.js";

test("describes the model and scores batches", async () => {
  const scorer = await Scorer.open(model("old"));
  assert.equal(scorer.modelId, old[0].model_id);
  assert.deepEqual(scorer.columns[1], { name: "site", kind: "string" });
  assert.deepEqual(scorer.classes, [0, 1]);
  assertScores(await scorer.scoreBatch(records), old);
  assertScores(await scorer.scoreBatch(records.map((r) => new Map(Object.entries(r)))), old);
  assert.deepEqual(await scorer.scoreBatch([]), []);
});

test("candidates take the visitor's fields unless they have their own", async () => {
  const scorer = await Scorer.open(model("old"));
  const candidates = records.map(({ site, price }) => ({ site, price }));
  const whole = candidates.map((candidate) => ({ ...records[0], ...candidate }));
  assert.deepEqual(
    await scorer.scoreCandidates(records[0], candidates),
    await scorer.scoreBatch(whole),
  );
});

test("a long request scores as its rows do, whichever fields each candidate has", async () => {
  const scorer = await Scorer.open(model("new"), { optional: ["count"] });
  const { price, count, ...visitor } = records[1];
  const candidates = Array.from({ length: 1300 }, (_, row) => {
    const { price, count, site, user } = records[row % records.length];
    const own = { price, ignored: row, code: undefined };
    if (row % 3 === 0) own.count = count;
    if (row > 600 && row % 2 === 0) own.site = row % 100 ? site : "é".repeat(20_000);
    if (row === 1299) own.user = user;
    return own;
  });
  const scores = await scorer.scoreCandidates(visitor, candidates);
  assert.equal(scores.length, candidates.length);
  for (const [row, { code, ...own }] of candidates.entries()) {
    const alone = await scorer.score({ count: null, ...visitor, ...own });
    assert.ok(Math.abs(scores[row].raw[0] - alone.raw[0]) <= 1e-12, `row ${row}`);
  }
  const [same] = await scorer.scoreCandidates(records[2], [{}]);
  assert.deepEqual(same, await scorer.score(records[2]));
});

test("reads a field however its record holds it", async () => {
  const scorer = await Scorer.open(model("new"));
  const hidden = (record) =>
    Object.fromEntries(Object.entries(record).map(([name, value]) => [name, { value }]));
  class Ad {
    #record;
    constructor({ price, ...record }) {
      this.price = price;
      this.#record = record;
    }
    static {
      for (const name of ["site", "count", "user", "code", "unused"]) {
        Object.defineProperty(this.prototype, name, {
          get() {
            return this.#record[name];
          },
        });
      }
    }
  }
  const forms = [
    (record) => Object.assign(Object.create(null), record),
    (record) => Object.create(record),
    (record) => new Ad(record),
    ({ price, ...record }) => Object.defineProperties({ price }, hidden(record)),
    (record) => Object.create(null, hidden(record)),
    (record) => new Proxy({}, { get: (_, name) => record[name] }),
    (record) => runInNewContext("new Map(entries)", { entries: Object.entries(record) }),
  ];
  for (const form of forms) {
    const mixed = records.map((record, row) => (row % 2 ? record : form(record)));
    assertScores(await scorer.scoreCandidates(records[4], mixed), fresh);
    assertScores(await scorer.scoreCandidates(form(records[3]), [new (class {})()]), [fresh[3]]);
  }
  await assert.rejects(scorer.scoreCandidates(records[0], [null]), InputError);
});

test("what every object inherits is no field", () => {
  const reader = new RequestReader([{ name: "constructor" }, { name: "valueOf" }]);
  const own = Object.assign(new (class {})(), { valueOf: 3 });
  const fields = reader.read({ constructor: 1, valueOf: 2 }, [{}, own], new Set());
  assert.deepEqual(fields, [[1], [2, 3]]);
});

test("text with a lone surrogate is unseen", async () => {
  const scorer = await Scorer.open(model("old"));
  const withSite = (site) => scorer.scoreBatch(records.map((record) => ({ ...record, site })));
  const unseen = await withSite("no such site");
  assert.notDeepEqual(await withSite("é"), unseen);
  for (const site of ["\ud800", "é\udc00", "\udce9"]) {
    assert.deepEqual(await withSite(site), unseen);
  }
});

test("takes NaN as missing, and refuses an id that a Number has rounded", async () => {
  const scorer = await Scorer.open(model("old"));
  const blank = (value) => scorer.score({ ...records[0], price: value, site: value, user: value });
  assert.deepEqual(await blank(NaN), await blank(null));
  await assert.rejects(scorer.score({ ...records[0], user: 2 ** 53 }), InputError);
});

test("keeps the old model when a new one is refused", async () => {
  const scorer = await Scorer.open(model("old"));
  for (const name of ["failing", "foreign", "truncated", "future", "absent"]) {
    await assert.rejects(scorer.reload(model(name)), ModelError);
    await assert.rejects(scorer.forceReload(model(name)), ModelError);
  }
  assertScores(await scorer.scoreBatch(records), old);
  await scorer.close();
  await assert.rejects(scorer.score(records[0]), /closed/);
});

test("refuses a version that would break callers unless forced", async () => {
  for (const { optional, from, to, causes, model_id: modelId } of lines("reloads.jsonl")) {
    const scorer = await Scorer.open(model("old"), { optional });
    await scorer.reload(model(from));
    const before = scorer.modelId;
    if (causes.length === 0) {
      await scorer.reload(model(to));
    } else {
      const namesCauses = (error) =>
        error instanceof ModelError && causes.every((cause) => error.message.includes(cause));
      await assert.rejects(scorer.reload(model(to)), namesCauses);
      assert.equal((await scorer.score(records[0])).modelId, before);
      await scorer.forceReload(model(to));
    }
    assert.equal(scorer.modelId, modelId);
    await scorer.close();
  }
});

test("answers each call from one version while reloading, between kinds of file too", async () => {
  const scorer = await Scorer.open(model("old"));
  let isReloading = true;
  const callers = Array.from({ length: 4 }, async () => {
    while (isReloading) {
      const scores = await scorer.scoreBatch(records);
      assertScores(scores, scores[0].modelId === old[0].model_id ? old : fresh);
    }
  });
  const reloads = ["new.so", "old.onnx", "new.onnx", "old.so", "new.so", "old.so"]
    .map(file)
    .concat(model("new"))
    .map((path) => scorer.reload(path));
  await Promise.all([Promise.all(reloads).finally(() => (isReloading = false)), ...callers]);
  assertScores(await scorer.scoreBatch(records), fresh);
});

test("reloads a path that was overwritten, and serves the old version until then", async (t) => {
  const path = join(temporaryFolder(t), "model");
  copyFileSync(model("old"), path);
  const scorer = await Scorer.open(path);
  copyFileSync(model("new"), path);
  assertScores(await scorer.scoreBatch(records), old);
  await scorer.reload(path);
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
  const workerData = { library, model: model("old"), records };
  const workers = Array.from({ length: 3 }, () => new Worker(source, { eval: true, workerData }));
  for (const [scores] of await Promise.all(workers.map((worker) => once(worker, "message")))) {
    assertScores(scores, old);
  }
});
