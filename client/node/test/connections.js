import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import { buffer, text } from "node:stream/consumers";
import { test } from "node:test";

import { frame, Kind, messages } from "../dist/frames.js";
import { client, collect, eventually, sandbox } from "./shared.js";

/** Starts a Python server on a port of its own choice, and gives that. */
async function serve(t, handler) {
  const server = await sandbox.start(["python3", "-uc", `
import http.server, socketserver
${handler}
server = socketserver.TCPServer(("127.0.0.1", 0), Handler)
print(server.server_address[1], end="")
server.serve_forever()`]);
  t.after(() => server.cancel());
  for await (const { data } of server.output()) return Number(data);
}

test("a terminal is typed on, resized and interrupted", async () => {
  const shell = await sandbox.start("tty >tty; stty size; read line; stty size; echo got $line; exec sleep 600", { tty: true, rows: 10, cols: 20 });
  const terminal = await shell.terminal();
  let screen = "";
  terminal.setEncoding("utf8").on("data", (output) => (screen += output));
  await eventually(() => screen.includes("10 20"));
  for (const rows of [0, 1.5, 65536, "2"]) assert.throws(() => terminal.resize(rows, 80), { name: "RequestError" });
  terminal.resize(50, 132);
  await eventually(async () => (await sandbox.exec("stty size -F $(cat tty)")).stdout === "50 132\n");
  terminal.write("é\n");
  await eventually(() => screen.includes("50 132\r\ngot é"));
  const closed = once(terminal, "close");
  if (process.env.SANDBOXD_TEST_NO_CTRL_C) await shell.kill("SIGINT"); // under the gVisor of 2022
  else terminal.write("\x03");
  await closed;
  assert.equal(terminal.result.signal, "SIGINT");
  assert.match(await text(await shell.terminal({ offset: 3 })), /^20\r\n/);
});

test("a terminal carries any bytes, in writes of any size", async () => {
  const pieces = [1, 125, 126, 65535, 65536, 3 << 20].map((size) => randomBytes(size));
  const terminal = await (await sandbox.start(["cat"], { tether: true })).terminal();
  for (const piece of pieces) terminal.write(piece);
  terminal.end();
  assert.ok((await buffer(terminal)).equals(Buffer.concat(pieces)));
  assert.equal(terminal.result.exit_code, 0);
});

test("messages are put together from any pieces", async () => {
  const wire = Buffer.from([0x02, 1, 97, 0x89, 0, 0x80, 126, 0, 1, 98, 0x81, 127, 0, 0, 0, 0, 0, 0, 0, 1, 99]);
  const found = await collect(messages([...wire].map((byte) => Buffer.of(byte))));
  assert.deepEqual(found.map(({ kind, payload }) => [kind, String(payload)]), [[9, ""], [Kind.binary, "ab"], [Kind.text, "c"]]);
  assert.equal(frame(Kind.binary, Buffer.alloc(126)).readUInt16BE(2), 126);
});

test("leaving a terminal cancels only a tethered process", async () => {
  const [free, tethered] = await Promise.all([false, true].map((tether) => sandbox.start(["cat"], { tether })));
  for (const process of [free, tethered]) {
    const terminal = await process.terminal();
    terminal.write("x");
    await once(terminal, "data");
    terminal.destroy();
  }
  await eventually(async () => (await tethered.inspect()).result?.outcome === "cancelled");
  assert.equal((await free.inspect()).state, "running");
  await free.cancel();
});

test("a terminal says that its sandbox has ended, or that there is no such process", async () => {
  const own = await client.create();
  const terminal = await (await own.start("sleep 600")).terminal();
  const ending = assert.rejects(text(terminal), { name: "SandboxGoneError" });
  await own.close();
  await ending;
  await assert.rejects(sandbox.process("none").terminal(), { name: "NotFoundError" });
});

test("a port carries bytes both ways, and each way ends by itself", async (t) => {
  const port = await serve(t, `
class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"hello")
        self.wfile.write(self.rfile.read())`);
  const sent = randomBytes(1 << 20);
  const socket = await sandbox.connect(port);
  socket.end(sent);
  assert.ok((await buffer(socket)).equals(Buffer.concat([Buffer.from("hello"), sent])));
});

test("Node's HTTP client can use a port", async (t) => {
  await sandbox.files.write("page.txt", "served");
  const socket = await sandbox.connect(await serve(t, "Handler = http.server.SimpleHTTPRequestHandler"));
  const [reply] = await once(http.get("http://localhost/page.txt", { createConnection: () => socket }), "response");
  assert.equal(await text(reply), "served");
});

test("a port that cannot be had is an error", async () => {
  await assert.rejects(sandbox.connect(9), { code: "conflict" });
  await assert.rejects(sandbox.connect(65536), { code: "invalid_request" });
  await assert.rejects(sandbox.connect(9, { signal: AbortSignal.abort() }), { name: "AbortError" });
});
