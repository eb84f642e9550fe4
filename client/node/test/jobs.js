import assert from "node:assert/strict";
import { test } from "node:test";

import { client, collect } from "./shared.js";

const { jobs } = client;

test("a job gets its input, and can be waited for or cancelled", async () => {
  assert.deepEqual((await jobs.kinds()).map(({ name }) => name), ["report", "sleep"]);
  const sleeper = await jobs.submit({ kind: "sleep" });
  await jobs.submit({ kind: "report", name: "first", input: { month: 3 } });
  assert.equal((await jobs.wait("first")).state, "succeeded");
  assert.deepEqual(JSON.parse(Buffer.concat(await collect(jobs.log("first")))), { month: 3 });
  assert.equal((await jobs.cancel(sleeper.id)).state, "cancelled");
  assert.deepEqual((await jobs.list({ state: "cancelled" })).map(({ id }) => id), [sleeper.id]);
  await assert.rejects(jobs.get("nothing"), { name: "NotFoundError" });
});
