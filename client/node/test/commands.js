import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import http from "node:http";
import { test } from "node:test";

import { rawOutput } from "sandboxd";

import { client, collect, ended, eventually, exists, sandbox } from "./shared.js";

test("a program that fails or times out is a result", async () => {
  const failed = await sandbox.exec("cat; echo $A >&2; exit 3", { stdin: "héllo", env: { A: "ü" } });
  assert.deepEqual([failed.outcome, failed.exit_code, failed.stdout, failed.stderr], ["exited", 3, "héllo", "ü\n"]);
  assert.equal((await sandbox.exec(["echo", "$A; b"])).stdout, "$A; b\n");
  assert.equal((await sandbox.exec("sleep 600", { timeout_seconds: 0.05 })).outcome, "timed_out");
});

test("10 MiB pass through a command exactly, whole and streamed", async () => {
  const stdin = randomBytes(10 << 20);
  assert.ok(rawOutput(await sandbox.exec("cat", { stdin, max_output_bytes: stdin.length })).equals(stdin));
  const events = await collect(sandbox.stream("cat", { stdin }));
  assert.equal(events.pop().result.exit_code, 0);
  assert.ok(Buffer.concat(events.map(({ data }) => data)).equals(stdin));
});

test("50 commands run at once", async () => {
  // None can end until all have begun.
  await sandbox.exec("mkdir begun && mkfifo gate");
  const all = Array.from({ length: 50 }, (_, i) => sandbox.exec(`exec 3<>gate; : >begun/${i}; read -n 1 -u 3; echo ${i}`));
  await eventually(async () => (await sandbox.files.list("begun")).length === 50);
  await sandbox.exec("printf %050d 0 >gate");
  assert.deepEqual((await Promise.all(all)).map(({ stdout }) => Number(stdout)), [...all.keys()]);
});

test("a silent command outlasts the process's default timeout", async (t) => {
  const usual = http.globalAgent;
  http.globalAgent = new http.Agent({ timeout: 20 }).on("free", () => assert.fail("the shared agent was used"));
  t.after(() => (http.globalAgent = usual));
  // Ten minutes pass on every timer that the call may have set.
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const result = sandbox.exec("touch silent; until [ -e spoken ]; do sleep 0.3; done; echo late");
  while (!(await exists("silent")));
  t.mock.timers.tick(601_000);
  await sandbox.files.write("spoken", "");
  assert.equal((await result).stdout, "late\n");
});

test("leaving a stream's loop cancels its command", async () => {
  let pid;
  for await (const { data } of sandbox.stream("echo $$; exec sleep 600")) {
    pid = data;
    break;
  }
  assert.ok(Number(pid) > 1);
  await eventually(() => ended(pid));
});

test("aborting cancels a command, and rejects with the reason", async () => {
  const controller = new AbortController();
  const reason = new Error("enough");
  const running = sandbox.exec("echo $$ >pid.new; mv pid.new pid; exec sleep 600", { signal: controller.signal });
  await eventually(() => exists("pid"));
  controller.abort(reason);
  await assert.rejects(running, (error) => error === reason);
  const pid = await sandbox.files.read("pid");
  await eventually(() => ended(pid));
  await assert.rejects(sandbox.exec("touch never", { signal: controller.signal }), (error) => error === reason);
  assert.equal(await exists("never"), false);
});

test("a background process takes input, gives output and can be ended", async () => {
  const cat = await sandbox.start("cat");
  await cat.write("one ");
  await cat.write(Buffer.from("two"), { close: true });
  assert.equal((await cat.wait()).stdout, "one two");
  const rest = await collect(sandbox.process(cat.id).output({ offset: 4 }));
  assert.deepEqual([rest[0].offset, String(rest[0].data), rest.at(-1).type], [4, "two", "result"]);

  const [first, second] = [await sandbox.start(["sleep", "600"]), await sandbox.start(["sleep", "600"])];
  assert.deepEqual(await collect(first.output({ follow: false })), []);
  await first.kill("SIGINT");
  assert.equal((await first.wait()).signal, "SIGINT");
  assert.equal((await second.cancel()).result.outcome, "cancelled");
  assert.equal((await sandbox.processes()).length, 3);
});

test("a run takes files and gives artifacts", async () => {
  const files = [{ path: "a", content: "é" }, { path: "b", content: Uint8Array.of(0, 255) }];
  const { artifacts } = await client.run("cat a b >out", { files, collect: ["out"] });
  assert.deepEqual([...Buffer.from(artifacts[0].content_base64, "base64")], [0xc3, 0xa9, 0, 255]);
  const [output, end] = await collect(client.stream("echo $A >&2", { sandbox: { env: { A: "1" } } }));
  assert.deepEqual([output.type, String(output.data), end.result.exit_code], ["stderr", "1\n", 0]);
});

test("a kernel keeps its variables until it is restarted", async () => {
  const data = await client.create({ image: "sandboxd/data" });
  await data.cell("x = 21");
  await data.interruptKernel();
  assert.equal((await data.cell("x * 2")).outputs[0].data["text/plain"], "42");
  await data.restartKernel();
  assert.match((await data.cell("x")).error, /NameError/);
  await data.close();
});
