import assert from "node:assert/strict";
import { test } from "node:test";

import { client, sandbox } from "./shared.js";

test("a persisted sandbox continues where the last one ended", async () => {
  const first = await client.create({ persist: "notes" });
  await first.files.write("note", "kept");
  assert.equal((await first.destroy()).saved, "succeeded");

  const { stdout, cleanup } = await client.run("cat note", { sandbox: { persist: "notes" } });
  assert.deepEqual([stdout, cleanup.saved], ["kept", "succeeded"]);
  assert.ok((await client.templates.list()).some(({ name }) => name === "notes"));
  await client.templates.remove("notes");
  await assert.rejects(client.create({ template: "notes" }), { name: "NotFoundError", code: "template_not_found" });
});

test("a template and a fork have the files", async () => {
  const parent = await client.create();
  await parent.files.write("note", "shared");
  const saved = await parent.saveTemplate("shared");
  const forks = await parent.fork({ env: { WHO: "fork" } }, { count: 2 });
  await parent.close();

  assert.equal(forks.length, 2);
  for (const fork of forks) {
    assert.equal((await fork.exec("cat note; echo $WHO")).stdout, "sharedfork\n");
    await fork.destroy();
  }
  assert.equal((await client.templates.get("shared")).id, saved.id);
  await client.templates.remove("shared");
});

test("or_get finds a sandbox, and a pause refuses work", async () => {
  const napper = await client.create({ name: "napper" }, { or_get: true });
  assert.equal((await client.create({ name: "napper" }, { or_get: true })).id, napper.id);
  assert.equal((await napper.pause()).paused, true);
  await assert.rejects(napper.exec("true"), { code: "conflict" });
  assert.equal((await napper.resume()).paused, false);
  await napper.destroy();
});

test("a watch sees a move", async () => {
  assert.equal((await sandbox.files.mkdir("watched/old", { mode: "0700" })).mode, "0700");
  let created;
  for await (const { type, path } of sandbox.files.watch("watched")) {
    if (type === "ready") await sandbox.files.move("watched/old", "watched/new");
    if (type !== "created") continue;
    created = path;
    break;
  }
  assert.equal(created, "/workspace/watched/new");
  await sandbox.files.remove("watched", { recursive: true });
});
