// What deepagents writes in the root, with the real agent. The shared sandbox has the default profile.

import assert from "node:assert/strict";
import { test } from "node:test";

import { AIMessage, HumanMessage } from "@langchain/core/messages";
import { fakeModel } from "@langchain/core/testing";
import { createDeepAgent, createFilesystemMiddleware } from "deepagents";
import { SandboxdBackend } from "sandboxd/deepagents";

import { client, exists, sandbox } from "./shared.js";

const backend = new SandboxdBackend(sandbox);
const saved = "/large_tool_results/long.txt";
const longStep = ["execute", { command: "seq 50000; exit 3" }, /saved in the filesystem at this path: \/large_tool_results\/long\.txt/, "long"];

/** Has the model take each step, and checks what each tool answers. */
async function walk(backend, steps, options = {}) {
  const model = steps.reduce((model, [name, args, , id]) => model.respondWithTools([{ name, args, id }]), fakeModel());
  const agent = createDeepAgent({ model: model.respond(new AIMessage("done")), backend, ...options });
  const { messages } = await agent.invoke({ messages: [new HumanMessage("Go.")] });
  const replies = messages.filter(({ type }) => type === "tool").map(({ text }) => text);
  assert.equal(replies.length, steps.length);
  steps.forEach(([, , want], i) => assert.match(replies[i], want));
  return model;
}

/** A reply that reads the file which the last prompt names. */
function readNamedFile(messages) {
  const [file_path] = messages.map(({ text }) => text).join("\n").match(/(?<=\s)\/conversation_history\/\w+(\.md)?/);
  return new AIMessage({ content: "", tool_calls: [{ name: "read_file", args: { file_path, limit: 20 }, id: "recall" }] });
}

test("a long result is set aside on a read-only root, where every file tool finds it", async () => {
  await walk(backend, [
    longStep,
    ["read_file", { file_path: saved, offset: 49999 }, /50000\n[^]*exit code 3/],
    ["ls", { path: "/large_tool_results" }, /^\/large_tool_results\/long\.txt/],
    ["glob", { pattern: "*.txt", path: "/large_tool_results/" }, /^long\.txt/],
    ["glob", { pattern: "/large_tool_results/*" }, /^large_tool_results\/long\.txt/],
    ["grep", { pattern: "43210", path: "/large_tool_results/" }, /^\s*\/large_tool_results\/long\.txt[^]*43210/],
    ["edit_file", { file_path: saved, old_string: "43210", new_string: "changed" }, /Successfully/],
    ["execute", { command: `grep changed ${saved} | head` }, /\/large_tool_results is \/tmp\/deepagents\/large_tool_results/],
    ["execute", { command: `grep -n changed /tmp/deepagents${saved}` }, /^43210:changed/],
    ["execute", { command: `echo ${saved}` }, /^\/large_tool_results\/long\.txt\s+\[Command succeeded/],
  ]);
  assert.equal((await backend.delete(saved)).path, saved);
  assert.match((await backend.read(saved)).error, /not found/);
  assert.equal(await exists("/large_tool_results"), false);
});

test("the history of each summary is kept, and the model reads it", async () => {
  // Without a profile for the model, deepagents summarises at 170,000 tokens.
  const talk = (topic) => Array.from({ length: 20 }, (_, i) => [
    new HumanMessage(`${topic} ${i}`),
    new AIMessage("word ".repeat(8000)),
  ]).flat();
  const model = fakeModel();
  const agent = createDeepAgent({ model, backend });
  for (const topic of ["apples", "pears"]) {
    model.respond(new AIMessage("A summary.")).respond(readNamedFile).respond(new AIMessage("done"));
    const { messages } = await agent.invoke({ messages: [...talk(topic), new HumanMessage("What came first?")] });
    assert.match(messages.find(({ type }) => type === "tool").text, /Summarized at[^]*Human: apples 0/);
  }
  const { matches } = await backend.grep("Human: pears 0", "/conversation_history");
  assert.match(matches[0].path, /^\/conversation_history\/session_\w+\.md$/);
});

test("a long message is set aside, and the model reads it", async () => {
  const model = fakeModel().respond(readNamedFile).respond(new AIMessage("done"));
  const long = Array.from({ length: 30_000 }, (_, i) => `line ${i}`).join("\n");
  const { messages } = await createDeepAgent({ model, backend }).invoke({ messages: [new HumanMessage(long)] });
  assert.match(messages.find(({ type }) => type === "tool").text, /line 19$/);
});

test("binary content is set aside", async () => {
  await sandbox.files.write("dot.png", Uint8Array.of(137, 80, 78, 71));
  const middleware = [createFilesystemMiddleware({ backend, offloadBinaryContent: true })];
  await walk(backend, [["read_file", { file_path: "/workspace/dot.png" }, /^/]], { middleware });
  const [{ name }] = await sandbox.files.list("/tmp/deepagents/blobs");
  const [{ content }] = await backend.downloadFiles([`/blobs/${name}`]);
  assert.deepEqual([...content], [137, 80, 78, 71]);
  assert.equal((await backend.uploadFiles([["/blobs/other", content]]))[0].error, "permission_denied");
});

test("a root that can be written keeps the folders itself", async (t) => {
  const own = new SandboxdBackend(await client.create({ profile: "dev", user: "root", limits: { disk_bytes: 2 ** 30 } }));
  t.after(() => own.close());
  await walk(own, [longStep, ["execute", { command: `grep -n 43210 ${saved}` }, /^43210:43210/]]);
});
