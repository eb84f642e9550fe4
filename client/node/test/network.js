// The daemon's listener is named by $TEST_URL, $TEST_KEY and $TEST_CA_FILE, whichever way the other tests go.

import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { inspect } from "node:util";

import { Client } from "sandboxd";

import { sandbox } from "./shared.js";

const { TEST_URL: url, TEST_KEY: key, TEST_CA_FILE: ca_file } = process.env;

test("a key works over TLS as a user of its own", async (t) => {
  const client = new Client({ url: `${url}/`, key: `${key}\r\n`, ca_file });
  const own = await client.create();
  t.after(() => own.close());
  assert.equal((await own.exec("echo hello")).stdout, "hello\n");
  assert.equal(own.info.key, "ann");
  const terminal = await (await own.start(["cat"])).terminal();
  assert.equal(await text(terminal.end("x")), "x");
  assert.ok(!inspect([client, own], { depth: null }).includes(key));
});

test("a fault in how the daemon is named says what it is", async () => {
  for (const [change, name, message] of [
    [{ key: "secret-but-wrong" }, "RequestError", /unauthenticated/],
    [{ key: "secret\nX: y" }, "RequestError", /one word/],
    [{ ca_file: "/dev/null" }, "UnreachableError", /SANDBOXD_CA_FILE/],
    [{ ca_file: "/no/such/file" }, "UnreachableError", /check the CA file/],
    [{ url: "https://user:secret@127.0.0.1" }, "RequestError", /HOST:PORT/],
    [{ socket: "/no/such/socket" }, "RequestError", /not both/],
  ]) {
    const attempt = async () => new Client({ url, key, ca_file, ...change }).info();
    await assert.rejects(attempt, { name, message });
    await assert.rejects(attempt, (error) => !inspect(error).includes("secret"));
  }
});

test("a preview is made, listed and revoked", async () => {
  const [preview, usual] = [await sandbox.createPreview(8000, { ttl_seconds: 60 }), await sandbox.createPreview(8001)];
  assert.match(preview.url, /^https:\/\/pv-/);
  assert.ok(preview.expires_at < usual.expires_at);
  assert.deepEqual(await sandbox.previews(), [preview, usual]);
  await sandbox.deletePreview(preview.id);
  assert.deepEqual(await sandbox.previews(), [usual]);
  await assert.rejects(sandbox.deletePreview(preview.id), { name: "NotFoundError" });
});
