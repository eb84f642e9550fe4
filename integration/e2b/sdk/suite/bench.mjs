// For each line of input, makes a sandbox, runs a command in it, and prints how many nanoseconds the two took.
import assert from 'node:assert/strict'
import { createInterface } from 'node:readline'
import { Sandbox } from './sdk.mjs'

for await (const _ of createInterface({ input: process.stdin })) {
  const began = process.hrtime.bigint()
  const sandbox = await Sandbox.create()
  const { exitCode } = await sandbox.commands.run('true')
  const taken = process.hrtime.bigint() - began
  assert.equal(exitCode, 0)
  await sandbox.kill()
  console.log(String(taken))
}
