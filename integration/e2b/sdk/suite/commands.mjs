import assert from 'node:assert/strict'
import { after, test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { Sandbox, e2b, eventually, isNew, sh } from './sdk.mjs'

const sandbox = await Sandbox.create({ envs: { A: 'sandbox', B: 'sandbox' } })
after(() => sandbox.kill())
const { commands, pty, git } = sandbox
const bytes = (text) => new TextEncoder().encode(text)

test('a command has its variables, its directory and its exit code', async () => {
  assert.equal(await sh(sandbox, 'echo $A $B $PWD; cat', { envs: { B: 'command' }, cwd: '/tmp' }), 'sandbox command /tmp')
  await assert.rejects(commands.run('echo out; echo err >&2; exit 3'), { name: 'CommandExitError', exitCode: 3, stdout: 'out\n', stderr: 'err\n' })
  await assert.rejects(commands.run('true', { cwd: 'missing' }), e2b.InvalidArgumentError)
  await sh(sandbox, 'mkdir -p ~/.local/bin; ln -s /bin/echo ~/.local/bin/installed')
  assert.equal(await sh(sandbox, 'installed by pip'), 'by pip')
})

test('a slow reader gets all of a large output, with no character split', async () => {
  let first = true
  const onStdout = async () => {
    if (first) await sleep(500)
    first = false
  }
  const { stdout } = await commands.run(`python3 -c "print('€' * 6_000_000, end='')"`, { onStdout })
  assert.ok(stdout === '€'.repeat(6_000_000), `got ${stdout.length} characters`)
})

test('a command ends at its timeout', async () => {
  await assert.rejects(commands.run('exec sleep 601', { timeoutMs: 500 }), e2b.TimeoutError)
  await eventually(async () => (await sh(sandbox, 'pgrep -fc "^sleep 601" || true')) === '0')
})

test('a background command outlives its connection, and is listed, fed, followed and killed', async () => {
  const script = 'echo $$ >pid; seq 1000000; touch wrote; cat'
  const first = await commands.run(script, { background: true, stdin: true, envs: { C: 'c' } })
  await first.disconnect()
  await eventually(() => sandbox.files.exists('wrote'))
  assert.equal(Number(await sandbox.files.read('pid')), first.pid)
  assert.deepEqual(await commands.list(), [{ pid: first.pid, cmd: '/bin/bash', args: ['-l', '-c', script], envs: { C: 'c' } }])

  const second = await commands.connect(first.pid)
  await commands.sendStdin(first.pid, 'one ')
  if (isNew) {
    const input = commands.streamInput(first.pid)
    await input.send('two ')
    await input.send(bytes('three'))
    await input.close()
  } else {
    await commands.sendStdin(first.pid, 'two three')
  }
  await commands.closeStdin(first.pid)
  assert.match((await second.wait()).stdout, /^[\d\n]*one two three$/)

  const sleeper = await commands.run('sleep 600', { background: true })
  assert.equal(await sleeper.kill(), true)
  await assert.rejects(sleeper.wait(), { exitCode: -1 })
  assert.equal(await commands.kill(sleeper.pid), false)
  await assert.rejects(commands.connect(999999), e2b.NotFoundError)
})

test('a terminal takes keys and a new size, and can be joined and killed', async () => {
  let screen = ''
  const onData = (data) => void (screen += Buffer.from(data))
  const shell = await pty.create({ cols: 100, rows: 30, onData })
  await pty.sendInput(shell.pid, bytes('stty size\n'))
  await eventually(() => screen.includes('30 100'))
  await shell.disconnect()

  const joined = await pty.connect(shell.pid, { onData })
  await pty.resize(shell.pid, { cols: 50, rows: 20 })
  await eventually(async () => {
    await pty.sendInput(shell.pid, bytes('stty size\n'))
    return screen.includes('20 50')
  })
  if (isNew) {
    const input = pty.streamInput(shell.pid)
    await input.send(bytes('echo $((6 * 7))!\n'))
    await eventually(() => screen.includes('42!'))
    await input.close()
  }
  assert.equal(await pty.kill(shell.pid), true)
  await assert.rejects(joined.wait(), e2b.CommandExitError)
})

test('the git helpers work', async () => {
  await git.init('/home/user/repo', { initialBranch: 'main' })
  await sandbox.files.write('repo/f', 'x')
  await git.add('/home/user/repo')
  await git.commit('/home/user/repo', 'first')
  await git.clone('/home/user/repo', { path: '/home/user/copy' })
  const status = await git.status('/home/user/copy')
  assert.deepEqual([status.currentBranch, status.isClean, await sandbox.files.read('copy/f')], ['main', true, 'x'])
})
