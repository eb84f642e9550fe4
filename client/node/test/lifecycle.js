import assert from "node:assert/strict";
import { test } from "node:test";

import { Client, TerminalError } from "sandboxd";

import { client, collect, eventually, sandbox } from "./shared.js";

test("close destroys only a sandbox that is tethered to it", async () => {
  const controller = new AbortController();
  const own = await client.create({ name: "own" }, { signal: controller.signal });
  controller.abort(); // too late to matter
  await (await client.attach("own")).close();
  assert.equal((await own.attestation()).passed, true);
  assert.deepEqual((await own.update({ labels: { a: "b c" } })).labels, { a: "b c" });
  assert.deepEqual((await client.list({ label: ["a=b c", "a"] })).map(({ id }) => id), [own.id]);
  await own[Symbol.asyncDispose]();
  await own.close();
  await assert.rejects(own.exec("true"), { name: "SandboxGoneError", end_reason: "deleted" });
});

test("a name whose sandbox has ended cannot be attached to, but its record can be read", async () => {
  const first = await client.create({ name: "kept" });
  assert.equal((await client.attach("kept")).id, first.id);
  await first.close();
  const gone = { name: "SandboxGoneError", code: "sandbox_gone", end_reason: "deleted" };
  await assert.rejects(client.attach("kept"), gone);
  await assert.rejects(client.attach(first.id, { live: true }), gone);
  assert.equal((await client.attach(first.id)).info.end_reason, "deleted");
  assert.equal((await client.attach("kept", { live: false })).id, first.id);

  const second = await client.attach("kept").catch(() => client.create({ name: "kept" }));
  assert.equal((await second.exec("true")).exit_code, 0);
  await second.close();
});

test("a sandbox that ends under a command is the terminal error, with the output so far", async () => {
  const loose = await client.create({}, { tether: false });
  await loose.close();
  const running = loose.exec("echo begun; touch begun; sleep 600").catch((error) => error);
  await eventually(async () => (await loose.files.list()).length === 1);
  await eventually(async () => (await loose.destroy()).processes_ended);
  const error = await running;
  assert.ok(error instanceof TerminalError);
  assert.deepEqual([error.code, error.result.outcome], ["sandbox_gone", "sandbox_lost"]);
});

test("events can be picked by type, and followed", async () => {
  const { sandbox_id } = await client.run("true");
  const types = ["sandbox.created", "command.ended"];
  const picked = await collect(client.events({ types, sandbox_id }));
  assert.deepEqual(picked.map(({ type }) => type), types);
  assert.deepEqual(await collect(client.events({ types, sandbox_id, limit: 1 })), picked.slice(0, 1));

  const followed = client.events({ types: ["command.ended"], since: picked[1].seq, sandbox_id: sandbox.id, follow: true });
  const next = followed.next();
  await sandbox.exec("exit 9");
  assert.equal((await next).value.data.exit_code, 9);
  await followed.return();
});

test("a tenant sees only its own, and a full quota is worth a retry", async () => {
  const zoe = client.withTenant("Zoë 山田");
  const hers = await zoe.create();
  assert.equal(hers.info.tenant, "Zoë 山田");
  assert.deepEqual((await zoe.list()).map(({ id }) => id), [hers.id]);
  await assert.rejects(zoe.attach(sandbox.id), { name: "NotFoundError" });
  await assert.rejects(zoe.create(), { name: "BusyError", code: "quota_exceeded" });
  await hers.close();
  for (const tenant of [undefined, null, "", " ada", "a\r\nb"]) {
    assert.throws(() => client.withTenant(tenant), { name: "RequestError" });
    assert.throws(() => new Client({ tenant }), { name: "RequestError" });
  }
});

test("a bad request is refused by name", async () => {
  await assert.rejects(sandbox.exec("true", { timeout: 5 }), { name: "RequestError", message: /timeout/ });
  await assert.rejects(sandbox.exec("true", { timeout_seconds: NaN }), { name: "RequestError", message: /timeout_seconds/ });
  await assert.rejects(collect(sandbox.stream("")), { code: "invalid_request" });
  await assert.rejects(sandbox.exec("true", { stdin: "x".repeat(33 << 20) }), { name: "TooLargeError" });
  await assert.rejects(client.create({ network: { mode: "open" } }), { name: "RequestError", code: "forbidden" });
  await assert.rejects(client.attach("../jobs"), { name: "NotFoundError" });
  await assert.rejects(client.attach(""), { name: "NotFoundError" });
});
