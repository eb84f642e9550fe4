import assert from "node:assert/strict";
import { PassThrough } from "node:stream";
import { test } from "node:test";

import { client, eventually, exists, sandbox } from "./shared.js";

test("a stream reaches a process's input as it comes, past the size of a JSON body", async () => {
  const counter = await sandbox.start("read line; touch heard; wc -c");
  const input = new PassThrough();
  const writing = counter.write(input);
  input.write("first\n");
  await eventually(() => exists("heard"));
  input.end(Buffer.alloc(33 << 20));
  await writing;
  await counter.write(new PassThrough().end("!"), { close: true });
  assert.equal(Number((await counter.wait()).stdout), (33 << 20) + 1);
});

test("a sandbox waits for room under a quota", async () => {
  const waiter = client.withTenant("waiter");
  const first = await waiter.create();
  const second = waiter.create({ wait_seconds: 600 });
  await assert.rejects(waiter.run("true", { sandbox: { wait_seconds: 0.2 } }), { name: "BusyError" });
  await first.close();
  await (await second).close();
});

test("a container that is kept for reuse is a cleanup that succeeded", async () => {
  const own = await client.create({ profile: "reused" });
  assert.equal((await client.info()).profiles.find(({ name }) => name === "reused").reuse, "owner");
  assert.equal((await own.attestation()).policy.reuse, "owner");
  const { status, scrubbed, container_removed } = await own.destroy();
  assert.deepEqual([status, scrubbed, container_removed], ["succeeded", true, false]);
  await own.close();
});
