import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Sandbox, all, e2b, eventually, isNew, sandboxFor, sh } from './sdk.mjs'

const secondsLeft = async (sandbox) => Math.round(((await sandbox.getInfo()).endAt - Date.now()) / 100_000) * 100

test('a sandbox is made, described, found again and killed', async () => {
  const sandbox = await Sandbox.create({ metadata: { team: 'a' }, envs: { GREETING: 'hej' } })
  const info = await sandbox.getInfo()
  assert.deepEqual([info.templateId, info.state, info.metadata, info.cpuCount, info.memoryMB], ['base', 'running', { team: 'a' }, 1, 256])
  assert.equal(await sh(await Sandbox.connect(sandbox.sandboxId), 'echo $GREETING'), 'hej')
  assert.equal(await sandbox.isRunning(), true)

  assert.equal(await secondsLeft(sandbox), 300)
  await sandbox.setTimeout(1000_000)
  await sandbox.connect({ timeoutMs: 500_000 })
  assert.equal(await secondsLeft(sandbox), 1000, 'a connect only lengthens')
  await sandbox.connect({ timeoutMs: 2000_000 })
  assert.equal(await secondsLeft(sandbox), 2000)
  await assert.rejects(sandbox.setTimeout(48 * 3600_000), /max_ttl/)

  await sandbox.commands.run('while :; do :; done', { background: true })
  let metric // there is none if the sandbox answers late
  await eventually(async () => {
    metric = (await sandbox.getMetrics())[0]
    return metric?.cpuUsedPct > 0
  })
  assert.ok(metric.memUsed > 0, JSON.stringify(metric))
  assert.equal(metric.memTotal, 256 << 20)
  assert.deepEqual(await sandbox.getMetrics({ end: new Date(1e9) }), [])

  assert.equal(await Sandbox.kill(sandbox.sandboxId, { apiKey: process.env.OTHER_KEY }), false)
  assert.equal(await Sandbox.kill(sandbox.sandboxId), true)
  assert.equal(await Sandbox.kill(sandbox.sandboxId), false)
  assert.equal(await sandbox.isRunning(), false)
  await assert.rejects(sandbox.getInfo(), e2b.SandboxNotFoundError)
  await assert.rejects(sandbox.commands.run('true'), isNew ? e2b.SandboxNotRunningError : e2b.SandboxNotFoundError)
})

test('a sandbox ends at its timeout, and a command that runs then says so', async (t) => {
  const sandbox = await sandboxFor(t)
  const command = await sandbox.commands.run('sleep 600', { background: true })
  await sandbox.setTimeout(1000)
  await assert.rejects(command.wait(), /end of its lifetime/)
  await eventually(async () => !(await sandbox.isRunning()))
})

test('a listing is filtered, ordered and paged', async (t) => {
  const awkward = { 'k &%é': 'v=1&2 %20+' }
  const first = await sandboxFor(t, { metadata: awkward })
  const second = await sandboxFor(t)
  const ids = async (options) => (await all(Sandbox.list(options))).map((entry) => entry.sandboxId)
  assert.deepEqual(await ids({ limit: 1 }), [second.sandboxId, first.sandboxId])
  assert.deepEqual(await ids({ limit: 1, order: 'asc' }), [first.sandboxId, second.sandboxId])
  assert.deepEqual(await ids({ query: { metadata: awkward } }), [first.sandboxId])
  assert.deepEqual(await ids({ query: { state: ['paused'] } }), [])
  assert.deepEqual(await ids({ query: { template: 'disk' } }), [])
  assert.deepEqual(await ids({ query: { startedAfter: new Date(Date.now() + 60_000) } }), [])
  assert.deepEqual(await ids({ apiKey: process.env.OTHER_KEY }), [])
})

test('a create that is repeated under one idempotency key makes one sandbox', async (t) => {
  const options = { headers: { 'Idempotency-Key': 'once' } }
  const [a, b] = await Promise.all([sandboxFor(t, options), sandboxFor(t, options)])
  assert.equal(a.sandboxId, b.sandboxId)
})

test('the user and its home exist on every kind of root, and the profile decides who else does', async (t) => {
  const who = 'echo $(whoami) $(id -gn) $HOME $PWD ~user; touch made'
  for (const template of ['base', 'disk', 'machine']) {
    const sandbox = await sandboxFor(t, {}, template)
    assert.equal(await sh(sandbox, who), 'user user /home/user /home/user /home/user', template)
    assert.equal(await sh(sandbox, 'whoami', { user: 'user' }), 'user')
    if (template === 'machine') {
      await sandbox.files.write('/etc/ours', 'x', { user: 'root' })
      assert.equal(await sh(sandbox, 'echo $(whoami) $PWD $(find /etc/ours -printf %u)', { user: 'root' }), 'root /root root')
    } else {
      await assert.rejects(sh(sandbox, 'true', { user: 'root' }), /allow_root/)
      await assert.rejects(sandbox.files.read('/etc/passwd', { user: 'root' }), /allow_root/)
    }
    await assert.rejects(sandbox.files.write('/etc/theirs', 'x'), /403/)
  }
  assert.equal(await sh(await sandboxFor(t, {}, 'rooted'), 'echo $(sudo whoami) $HOME $PWD'), 'root /home/user /home/user')
})

test('what is not supported says so', async () => {
  await assert.rejects(Sandbox.create('debian:13'), /no template "debian:13".*base/)
  await assert.rejects(Sandbox.create({ apiKey: 'e2b_0000' }), e2b.AuthenticationError)
  await assert.rejects(Sandbox.create({ volumeMounts: { '/data': 'v' } }), /volumes are not supported/)
  await assert.rejects(Sandbox.create({ mcp: { any: {} } }), /MCP gateway is not supported/)
  await assert.rejects(Sandbox.create({ network: { denyOut: ['192.0.2.1'] } }), /denyOut: only/)
  await assert.rejects(e2b.Volume.create('v'), /volumes are not supported/)
  await assert.rejects(e2b.Template.build(e2b.Template().fromBaseImage(), 'mine'), /building templates is not supported/)
})
