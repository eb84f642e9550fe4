import assert from "node:assert/strict";
import { test } from "node:test";

import { client, collect } from "./shared.js";

test("a cell runs in a sandbox of its own", async () => {
  assert.deepEqual((await client.cell("print(6 * 7)")).result, ["42"]);
});

test("each kernel has its own variables, and is interrupted, restarted and ended by itself", async (t) => {
  const own = await client.create({ image: "sandboxd/data" });
  t.after(() => own.close());
  const states = async () => (await own.kernels()).map(({ name, busy }) => [name, busy]);
  const second = { kernel: "second", timeout_seconds: 600 };

  await own.cell("n = 1", { timeout_seconds: 600 });
  const cell = own.streamCell("n = 2; print('begun', flush=True); import time; time.sleep(600)", second);
  assert.match((await cell.next()).value.output.text, /^begun/);
  assert.deepEqual(await states(), [["default", false], ["second", true]]);
  await own.interruptKernel({ kernel: "second" });
  assert.equal((await collect(cell)).at(-1).result.outcome, "cancelled");
  assert.deepEqual((await own.cell("print(n)", second)).result, ["2"]);

  await own.restartKernel({ kernel: "second" });
  assert.equal((await own.kernels())[1].execution_count, 0);
  await own.deleteKernel("second");
  await assert.rejects(own.deleteKernel("second"), { name: "NotFoundError" });
  assert.deepEqual(await states(), [["default", false]]);
  assert.deepEqual((await own.cell("print(n)")).result, ["1"]);

  assert.deepEqual((await own.cell("bar = display(0, display_id='bar')")).displays, { bar: [0] });
  const update = { output_type: "update_display_data", data: { "text/plain": "1" }, metadata: {}, display_id: "bar" };
  const [streamed, { result }] = await collect(own.streamCell("bar.update(1)"));
  assert.deepEqual([streamed.output, result.display_updates], [update, [update]]);
});
