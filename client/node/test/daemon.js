import assert from "node:assert/strict";
import { userInfo } from "node:os";
import { test } from "node:test";

import { client, collect, sandbox } from "./shared.js";

test("the daemon reports on itself", async () => {
  const [plain, tried] = [await client.health(), await client.health({ trial: true })];
  const trials = process.env.SANDBOXD_TEST_RUNTIME ? 2 : 1; // a runtime has a trial of its own
  assert.deepEqual([tried.healthy, tried.checks.length], [true, plain.checks.length + trials]);
  assert.match(await client.metrics(), /^sandboxd_requests_total\{/m);
  assert.ok((await client.openapi()).paths["/v1/run"]);
  assert.deepEqual(await client.pulls(), []);
});

test("a drained daemon refuses new work until it is undrained", async () => {
  try {
    assert.equal((await client.drain()).draining, true);
    await assert.rejects(client.run("true"), { name: "BusyError" });
    assert.equal((await client.health()).healthy, false);
  } finally {
    assert.equal((await client.undrain()).draining, false);
  }
});

test("a sandbox has one claimant at a time", async (t) => {
  const own = await client.create({ owner: "run-1" });
  t.after(() => own.close());
  assert.equal((await own.claim("run-1", "first")).claimant, "first");
  await assert.rejects(own.claim("run-1", "second"), { code: "conflict" });
  await assert.rejects(own.claim("run-2", "first"), { code: "forbidden" });
  assert.equal((await own.release("first")).claimant, "");
  assert.equal((await own.claim("run-1", "second")).claimant, "second");
});

test("an admin names whose snapshots are meant", async () => {
  const [pointer, user] = ["local-snapshot://theirs", String(userInfo().uid + 1)];
  await sandbox.files.mkdir("empty");
  await client.snapshots.write(pointer, sandbox.files.readArchive("empty"), { user });
  await assert.rejects(collect(client.snapshots.read(pointer)), { name: "NotFoundError" });
  assert.ok((await collect(client.snapshots.read(pointer, { user }))).length > 0);
  assert.deepEqual((await client.snapshots.list({ user })).map((snapshot) => snapshot.pointer), [pointer]);
  await client.snapshots.remove(pointer, { user });
  await assert.rejects(sandbox.snapshot(pointer, { user: "root" }), { name: "RequestError" });
});
