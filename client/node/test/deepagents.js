import assert from "node:assert/strict";
import { test } from "node:test";

import { AIMessage } from "@langchain/core/messages";
import { fakeModel } from "@langchain/core/testing";
import { createDeepAgent } from "deepagents";
import { SandboxdBackend } from "sandboxd/deepagents";

import { client, sandbox } from "./shared.js";

test("a real agent writes, edits, finds and runs code", async () => {
  const file_path = "/workspace/my app/main.py";
  const steps = [
    ["write_file", { file_path, content: "print('é', 6 * 9)\n" }, /main\.py/],
    ["edit_file", { file_path, old_string: "9", new_string: "7" }, /main\.py/],
    ["ls", { path: "/workspace/my app" }, /main\.py/],
    ["glob", { pattern: "**/*.py", path: "/workspace/my app" }, /main\.py/],
    ["grep", { pattern: "6 * 7", path: "/workspace/my app" }, /main\.py/],
    ["read_file", { file_path }, /print\('é', 6 \* 7\)/],
    ["execute", { command: `python3 '${file_path}'` }, /^é 42\n\s*\[Command succeeded/],
  ];
  const model = steps.reduce((model, [name, args]) => model.respondWithTools([{ name, args }]), fakeModel());
  const agent = createDeepAgent({ model: model.respond(new AIMessage("done")), backend: new SandboxdBackend(sandbox) });

  const { messages } = await agent.invoke({ messages: [{ role: "user", content: "Go." }] });

  const replies = messages.filter(({ type }) => type === "tool").map(({ text }) => text);
  assert.equal(replies.length, steps.length);
  steps.forEach(([, , want], i) => assert.match(replies[i], want));
  assert.equal(String(await sandbox.files.read(file_path)), "print('é', 6 * 7)\n");
});

test("each file of a batch has its own error", async () => {
  const backend = new SandboxdBackend(sandbox);
  const content = Uint8Array.of(0, 255);
  const uploads = await backend.uploadFiles(["/etc/x", "new/dir/x", "/tmp", ""].map((path) => [path, content]));
  assert.deepEqual(uploads.map(({ error }) => error), ["permission_denied", null, "is_directory", "invalid_path"]);
  const downloads = await backend.downloadFiles(["missing", "new/dir/x", "/tmp", "/dev/zero"]);
  assert.deepEqual(downloads.map(({ error }) => error), ["file_not_found", null, "is_directory", "invalid_path"]);
  assert.deepEqual([...downloads[1].content], [0, 255]);
});

test("the model learns how a command ended", async () => {
  const backend = new SandboxdBackend(sandbox, { max_output_bytes: 4 });
  assert.deepEqual(await backend.execute("echo a; echo bcd >&2; exit 3"), { output: "a\nbc", exitCode: 3, truncated: true });
  assert.equal((await backend.execute("kill -TERM $$")).exitCode, 143);
  assert.match((await backend.execute("")).output, /invalid_request/);
  const late = await new SandboxdBackend(sandbox, { timeout_seconds: 0.05 }).execute("sleep 600");
  assert.deepEqual([late.exitCode, /timed out/.test(late.output)], [124, true]);
});

test("a backend ends only a sandbox of its own, and then fails loudly", async () => {
  const own = new SandboxdBackend(await client.create());
  await new SandboxdBackend(await client.attach(own.id)).close();
  assert.equal((await own.execute("true")).exitCode, 0);
  const other = new SandboxdBackend(await client.attach(own.id));
  assert.deepEqual([own.isRunning, other.isRunning], [true, true]);
  await own.close();
  await assert.rejects(other.ls("/large_tool_results"), { name: "SandboxGoneError" });
  const late = new SandboxdBackend(await client.attach(own.id));
  assert.deepEqual([own.isRunning, other.isRunning, late.isRunning], [false, false, false]);
  await assert.rejects(own.execute("true"), { name: "SandboxGoneError" });
  await assert.rejects(own.downloadFiles(["x"]), { name: "SandboxGoneError" });
});
