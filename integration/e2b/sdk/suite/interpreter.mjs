import assert from 'node:assert/strict'
import { after, test } from 'node:test'
import { interpreter } from './sdk.mjs'

const sandbox = await interpreter.Sandbox.create({ envs: { A: 'sandbox' } })
after(() => sandbox.kill())
// After a refusal the SDK leaves its timer running, which would keep Node for a minute.
const noTimer = { requestTimeoutMs: 0 }
const value = async (code, options) => (await sandbox.runCode(code, options)).text

test('cells share their variables, and their outputs come as they are made', async () => {
  const streamed = []
  const onOutput = (message) => void streamed.push(message.line)
  const run = await sandbox.runCode('import os, sys\nx = 41\nprint("out")\nprint("err", file=sys.stderr)', { onStdout: onOutput, onStderr: onOutput })
  assert.deepEqual([run.logs.stdout.join(''), run.logs.stderr.join(''), streamed.join(''), run.executionCount], ['out\n', 'err\n', 'out\nerr\n', 1])
  assert.equal(await value('x + 1', { language: 'python' }), '42')
  assert.equal(await value('os.getcwd()'), '/home/user')
  assert.equal((await sandbox.runCode('!whoami')).logs.stdout.join(''), 'user\n')
  const { error } = await sandbox.runCode('1 / 0')
  assert.deepEqual([error.name, error.value], ['ZeroDivisionError', 'division by zero'])
  assert.match(error.traceback, /1 \/ 0/)
})

test('variables that are given to a cell last for that cell', async () => {
  const read = 'os.getenv("A") + " " + os.getenv("B", "unset")'
  assert.equal(await value(read, { envs: { A: 'cell', B: 'é "b"' } }), 'cell é "b"')
  assert.equal(await value(read), 'sandbox unset')
})

test('figures, tables and other formats are results', async () => {
  const { results } = await sandbox.runCode(`
import matplotlib.pyplot as plt, pandas as pd
plt.plot([1, 2]); plt.show()
display({"application/json": {"a": 1}, "application/x-ours": "x" * 100_000}, raw=True)
pd.DataFrame({"a": [1]})`)
  assert.deepEqual(results.map((result) => result.isMainResult), [false, false, true])
  assert.equal(Buffer.from(results[0].png, 'base64').toString('latin1', 1, 4), 'PNG')
  assert.deepEqual([results[1].json, results[1].raw.extra['application/x-ours'].length], [{ a: 1 }, 100_000])
  assert.match(results[2].html, /<table/)
})

test('output past the limit is cut with a notice', async () => {
  const { logs } = await sandbox.runCode('print("x" * 2_000_000)')
  assert.equal(logs.stdout.join('').length, 1 << 20)
  assert.match(logs.stderr.join(''), /left out/)
})

test('a timeout interrupts the cell and keeps the variables', async () => {
  await assert.rejects(sandbox.runCode('import time; time.sleep(600)', { timeoutMs: 500 }), interpreter.TimeoutError)
  assert.equal(await value('x'), '41')
})

test('a context has its own variables and directory, through a restart, until it is removed', async () => {
  const context = await sandbox.createCodeContext({ cwd: '/tmp' })
  const probe = 'import os; f"{os.getcwd()} {\'x\' in dir()}"'
  const first = await sandbox.runCode(probe, { context })
  assert.deepEqual([first.text, first.executionCount], ['/tmp False', 1])
  await sandbox.runCode('x = 1', { context })
  assert.deepEqual((await sandbox.listCodeContexts()).slice(1), [{ id: context.id, language: 'python', cwd: '/tmp' }])
  await sandbox.restartCodeContext(context)
  assert.equal(await value(probe, { context }), '/tmp False')
  await sandbox.removeCodeContext(context)
  await assert.rejects(sandbox.runCode('1', { context, ...noTimer }), interpreter.NotFoundError)
  await assert.rejects(sandbox.createCodeContext({ cwd: '/missing' }), /did not start/)
  assert.equal((await sandbox.listCodeContexts()).length, 1)
})

test('another language, and a kernel that dies, each say so', async () => {
  await assert.rejects(sandbox.runCode('1', { language: 'r', ...noTimer }), /only python is supported/)
  assert.equal((await sandbox.runCode('os._exit(3)')).error.name, 'KernelDied')
  assert.equal(await value('1 + 1'), '2')
})
