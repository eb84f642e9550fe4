// Saves that are slow or fail, from a server that replies as it is told. This file needs no daemon.

import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import http from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";

import { Client } from "sandboxd";

const persisted = { id: "sb-1", persist: "dev" };
const saving = { status: "pending", saved: "pending" };
const saved = { status: "succeeded", saved: "succeeded" };
const notSaved = { status: "succeeded", saved: "failed", reason: "no room" };
const hangUp = null;

async function replying(t, ...replies) {
  const dir = await mkdtemp(join(tmpdir(), "saves-"));
  const socket = join(dir, "socket");
  const server = http.createServer((request, response) => {
    const reply = replies.shift();
    if (reply === hangUp) request.socket.destroy();
    else response.end(`${JSON.stringify(reply)}\n`);
  });
  t.after(async () => {
    server.close();
    await rm(dir, { recursive: true });
  });
  await once(server.listen(socket), "listening");
  return new Client({ socket });
}

test("disposal waits for the save, and throws its failure", async (t) => {
  const client = await replying(t, persisted, saving, { cleanup: saving }, { cleanup: notSaved });
  const sandbox = await client.create();
  await assert.rejects(sandbox[Symbol.asyncDispose](), { name: "SaveFailedError", message: /no room/, cleanup: notSaved });
});

test("after a slow save, destroy asks about the removal again", async (t) => {
  const client = await replying(t, persisted, saving, { cleanup: { ...saved, status: "pending" } }, saved);
  const sandbox = await client.create();
  assert.deepEqual(await sandbox.destroy(), saved);
});

test("a lost daemon fails close only if there was something to save", async (t) => {
  const client = await replying(t, { id: "sb-0" }, hangUp, persisted, hangUp);
  await (await client.create()).close();
  await assert.rejects((await client.create()).close(), { name: "ConnectionLostError" });
});
