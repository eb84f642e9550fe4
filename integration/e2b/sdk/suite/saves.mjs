import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Sandbox, all, e2b, eventually, filesAlone, onPods, sandboxFor, sh } from './sdk.mjs'

const state = async (sandbox) => (await sandbox.getInfo()).state

test('a pause keeps processes, and a connect lets them run on', async (t) => {
  const sandbox = await sandboxFor(t)
  if (onPods) return assert.rejects(sandbox.pause(), /cannot keep a sandbox's processes/)
  const reader = await sandbox.commands.run('read line; echo got $line', { background: true, stdin: true })
  assert.equal(await sandbox.pause(), true)
  assert.equal(await sandbox.pause(), false)
  assert.equal(await state(sandbox), 'paused')
  assert.equal(await sandbox.isRunning(), false)
  assert.equal((await all(Sandbox.list({ query: { state: ['paused'] } }))).length, 1)
  assert.deepEqual(await all(Sandbox.listSnapshots()), [])
  await assert.rejects(sandbox.files.read('.profile'), /is paused/)

  await sandbox.connect()
  await sandbox.commands.sendStdin(reader.pid, 'it\n')
  assert.equal((await reader.wait()).stdout, 'got it\n')

  await sandbox.setTimeout(1000)
  await eventually(async () => !(await sandbox.isRunning()))
  await assert.rejects(sandbox.connect(), e2b.SandboxNotFoundError, 'an old pause must not bring it back')
})

test('a pause of the files alone ends the processes, and the same handle works afterwards', async (t) => {
  const sandbox = await sandboxFor(t, { envs: { KEPT: 'yes' }, metadata: { a: 'b' } })
  await sh(sandbox, 'echo text >f; sleep 600 >/dev/null 2>&1 &')
  await sandbox.pause(filesAlone)
  assert.deepEqual([await state(sandbox), (await sandbox.getInfo()).metadata], ['paused', { a: 'b' }])
  await sandbox.connect()
  assert.equal(await sh(sandbox, 'echo $(cat f) $KEPT $(pgrep -c sleep)'), 'text yes 0')

  await sandbox.pause(onPods ? filesAlone : {})
  assert.equal(await Sandbox.kill(sandbox.sandboxId), true)
  await assert.rejects(sandbox.connect(), e2b.SandboxNotFoundError)
})

test('a sandbox can pause at its timeout, and wake at the next request', async (t) => {
  const options = { lifecycle: { onTimeout: 'pause', autoResume: true } }
  if (onPods) return assert.rejects(sandboxFor(t, options), /cannot keep a sandbox's processes/)
  const sandbox = await sandboxFor(t, options)
  await sh(sandbox, 'sleep 600 >/dev/null 2>&1 &')
  await sandbox.setTimeout(1000)
  await eventually(async () => (await state(sandbox)) === 'paused')
  assert.equal(await sh(sandbox, 'pgrep -c sleep'), '1')
  assert.deepEqual([await state(sandbox), (await sandbox.getInfo()).lifecycle], ['running', { onTimeout: 'pause', autoResume: true }])
})

test('a snapshot starts new sandboxes until it is deleted', async (t) => {
  // A pod's disk cannot be saved.
  const [template, system, user] = onPods ? ['base', '/tmp/f', 'user'] : ['machine', '/opt/f', 'root']
  const sandbox = await sandboxFor(t, {}, template)
  await sh(sandbox, `echo system >${system}`, { user })
  await sandbox.files.write('f', 'home')
  const { snapshotId } = await sandbox.createSnapshot({ name: 'ready' })
  assert.deepEqual((await all(sandbox.listSnapshots())).map((found) => found.snapshotId), ['ready'])
  assert.deepEqual(await all(Sandbox.listSnapshots({ sandboxId: 'other' })), [])
  assert.equal(await sh(await sandboxFor(t, {}, snapshotId), `echo $(whoami) $(cat ${system} f)`), 'user system home')

  await assert.rejects(Sandbox.create(snapshotId, { apiKey: process.env.OTHER_KEY }), /no template/)
  await assert.rejects(sandbox.createSnapshot({ name: 'base' }), /must not be a template's id/)
  assert.equal(await Sandbox.deleteSnapshot(snapshotId, { apiKey: process.env.OTHER_KEY }), false)
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), true)
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), false)
})

test('forks have the files and variables of their parent, and not of each other', async (t) => {
  const parent = await sandboxFor(t, { envs: { KEPT: 'yes' } })
  await parent.files.write('f', 'one')
  const [a, b] = await parent.fork({ count: 2 })
  t.after(() => Promise.all([a.kill(), b.kill()]))
  await a.files.write('f', 'two')
  assert.equal(await sh(b, 'echo $(whoami) $KEPT $(cat f)'), 'user yes one')
  assert.equal(await parent.files.read('f'), 'one')
})
