import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { Readable } from "node:stream";
import { test } from "node:test";

import { client, collect, sandbox } from "./shared.js";

const { files } = sandbox;

test("10 MiB round-trip exactly, whole and streamed", async () => {
  const content = randomBytes(10 << 20);
  assert.equal((await files.write("big", content)).size, content.length);
  assert.ok((await files.read("big")).equals(content));
  await files.write("copy", Readable.from(files.stream("big")));
  assert.ok(Buffer.concat(await collect(files.stream("copy"))).equals(content));
});

test("a name stays as it was typed", async () => {
  const name = "a b+c&d=%20#?é\n.txt";
  await files.write(`odd/${name}`, "", { mode: "0755" });
  assert.deepEqual((await files.list("odd")).map((entry) => [entry.name, entry.mode]), [[name, "0755"]]);
  assert.equal((await files.glob("odd/*.txt"))[0].path, `/workspace/odd/${name}`);
  assert.equal((await files.read(`odd/${name}`)).length, 0);
  await files.remove("odd", { recursive: true });
  await assert.rejects(files.stat("odd"), { name: "FileError", code: "file_not_found" });
});

test("a large upload that is refused gives the reason", async () => {
  const content = Buffer.alloc(10 << 20);
  await assert.rejects(files.write("/etc/x", content), { name: "FileError", code: "permission_denied" });
  const endless = Readable.from((function* () { for (;;) yield content; })());
  await assert.rejects(files.write("/tmp", endless), { code: "is_directory" });
});

test("an upload whose source fails gives that error, and leaves the old file", async () => {
  await files.write("kept", "old");
  const broken = new Error("the disk broke");
  async function* source() {
    yield Buffer.alloc(1 << 20);
    throw broken;
  }
  await assert.rejects(files.write("kept", source()), (error) => error === broken);
  await assert.rejects(files.write("kept", new Readable().destroy(broken)), (error) => error === broken);
  assert.equal(String(await files.read("kept")), "old");
});

test("a read is bounded", async () => {
  await sandbox.exec("truncate -s 100G sparse");
  await assert.rejects(files.read("sparse"), { name: "TooLargeError", size_bytes: 100 * 2 ** 30, limit_bytes: 256 << 20 });
  await assert.rejects(files.read("sparse", { max_bytes: 5 }), { limit_bytes: 5 });
  await files.remove("sparse");
});

test("a directory travels as an archive and as a snapshot", async () => {
  await files.write("tree/a", "1");
  await files.writeArchive("tree2", files.readArchive("tree"));
  await sandbox.snapshot("local-snapshot://one", { path: "tree2" });
  await client.snapshots.write("local-snapshot://two", client.snapshots.read("local-snapshot://one"));
  await client.snapshots.remove("local-snapshot://one");
  assert.deepEqual((await client.snapshots.list()).map(({ pointer }) => pointer), ["local-snapshot://two"]);
  assert.equal((await client.run("cat a", { sandbox: { snapshot: "local-snapshot://two" } })).stdout, "1");
});
