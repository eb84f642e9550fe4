// These tests need a daemon at $SANDBOXD_SOCKET or $SANDBOXD_URL, with the configuration that integration/node gives it.

import assert from "node:assert/strict";
import { after } from "node:test";
import { setTimeout } from "node:timers/promises";

import { Client } from "sandboxd";

assert.ok(process.env.SANDBOXD_SOCKET || process.env.SANDBOXD_URL, "run these through: go test -tags integration ./integration/node");

export const client = new Client();
export const sandbox = await client.create();
after(() => sandbox.close());

export async function eventually(met) {
  while (!(await met())) await setTimeout(20);
}

export async function collect(iterable) {
  const all = [];
  for await (const item of iterable) all.push(item);
  return all;
}

export const exists = (path) => sandbox.files.stat(path).then(() => true, () => false);
export const ended = async (pid) => !(await exists(`/proc/${String(pid).trim()}`));
