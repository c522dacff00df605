import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

import { ModelError, Scorer } from "../src/scorer.js";
import { assertScores, file, fresh, old, records, temporaryFolder } from "./suite.js";

setFlagsFromString("--expose-gc");
const collectGarbage = runInNewContext("gc");

/** How many mappings of libraries, and how many descriptors, this process has. */
function held() {
  const mappings = readFileSync("/proc/self/maps", "utf8").split("memfd:gbdtlr").length - 1;
  return { mappings, descriptors: readdirSync("/proc/self/fd").length };
}

test("refuses an unsound library with the cause, and holds on to nothing", async () => {
  const scorer = await Scorer.open(file("old.so"));
  const before = held();
  const causes = {
    truncated: /cut short/,
    foreign: /no gbdtlr metadata/,
    altered: /altered/,
    future: /upgrade/,
    other_processor: /built for the target/,
    mislabelled: /different models/,
    failing: /self-test/,
  };
  for (const [name, message] of Object.entries(causes)) {
    await assert.rejects(scorer.forceReload(file(`${name}.so`)), { name: "ModelError", message });
  }
  assert.deepEqual(held(), before);
  assertScores(await scorer.scoreBatch(records), old);
  await scorer.close();
});

test("refuses a library that is cut or altered anywhere, ahead of the loader", async (t) => {
  const path = join(temporaryFolder(t), "model.so");
  const whole = readFileSync(file("old.so"));
  const places = [4, 20, 47, 48, 4096, whole.length >> 1];
  for (const at of [...places, ...[60, 48, 41, 40, 9, 8, 1].map((back) => whole.length - back)]) {
    for (const bytes of [whole.subarray(0, at), whole.with(at, whole[at] ^ 0x80)]) {
      writeFileSync(path, bytes);
      const isBySeal = (error) =>
        error instanceof ModelError && /cut short|checksum/.test(error.message);
      await assert.rejects(Scorer.open(path), isBySeal);
    }
  }
});

test("does not grow through 1,000 reloads", async () => {
  const scorer = await Scorer.open(file("old.so"));
  const afterReloads = async (count) => {
    for (let reload = 1; reload <= count; reload++) {
      await scorer.reload(file(reload % 2 ? "new.so" : "old.so"));
      assertScores(await scorer.scoreBatch(records), reload % 2 ? fresh : old);
      if (reload % 50 === 0) collectGarbage();
    }
    collectGarbage();
    const { heapUsed, arrayBuffers } = process.memoryUsage();
    return { held: held(), bytes: heapUsed + arrayBuffers };
  };
  const before = await afterReloads(100);
  const after = await afterReloads(1000);
  assert.ok(before.held.mappings > 0);
  assert.deepEqual(after.held, before.held);
  assert.ok(after.bytes - before.bytes < 2 ** 20, `grew by ${after.bytes - before.bytes} bytes`);
  await scorer.close();
  assert.deepEqual(held(), { mappings: 0, descriptors: before.held.descriptors - 1 });
});

test("needs ONNX Runtime only for an ONNX file", (t) => {
  const folder = temporaryFolder(t);
  const needed = ["koffi", "@koromix", "lossless-json"].map((name) => `node_modules/${name}`);
  for (const part of ["package.json", "bin", "src", ...needed]) {
    cpSync(new URL(`../${part}`, import.meta.url), join(folder, part), { recursive: true });
  }
  const score = (name) =>
    spawnSync(process.execPath, [join(folder, "bin/gbdtlr-score.js"), file(name)], {
      input: readFileSync(file("old.jsonl"), "utf8").split("\n")[0],
      encoding: "utf8",
    });
  assert.equal(JSON.parse(score("old.so").stdout).model_id, old[0].model_id);
  const { status, stderr } = score("old.onnx");
  assert.equal(status, 2);
  assert.match(stderr, /needs ONNX Runtime; install onnxruntime-node/);
});
