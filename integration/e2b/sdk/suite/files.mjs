import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { after, test } from 'node:test'
import { Sandbox, e2b, eventually, sandboxFor, sh } from './sdk.mjs'

const sandbox = await Sandbox.create()
after(() => sandbox.kill())
const { files } = sandbox

test('every form of upload and download keeps the bytes', async () => {
  const data = randomBytes(3 << 20)
  const forms = {
    form: () => [new Blob([data])],
    raw: () => [new Blob([data]), { useOctetStream: true }],
    gzip: () => [new Blob([data]), { gzip: true }],
    stream: () => [new Blob([data]).stream()],
  }
  for (const [name, form] of Object.entries(forms)) {
    const written = await files.write(`up/${name}`, ...form())
    assert.deepEqual([written.name, written.path, written.type], [name, `/home/user/up/${name}`, 'file'])
    assert.ok(data.equals(await files.read(`~/up/${name}`, { format: 'bytes' })), name)
  }
  assert.ok(data.equals(Buffer.from(await new Response(await files.read('up/raw', { format: 'stream' })).arrayBuffer())))
  assert.equal((await files.read('up/raw', { format: 'blob', gzip: true })).size, data.length)
  await files.write('empty', '')
  assert.equal(await files.read('empty'), '')
})

test('many files in one request keep their directories and odd names', async () => {
  const names = ['many/a/b.txt', 'many/say "hi"; é.txt', 'many/100%.txt', 'many/two\nlines']
  await files.write(names.map((path) => ({ path, data: path })))
  for (const name of names) assert.equal(await files.read(name), name)
})

test('entries are made, described, listed, moved and removed', async () => {
  assert.equal(await files.makeDir('d/e'), true)
  assert.equal(await files.makeDir('d/e'), false)
  await files.write('d/e/f', 'abc')
  await sh(sandbox, 'ln -s e/f d/link')
  const listed = async (depth) => (await files.list('d', { depth })).map((entry) => `${entry.type} ${entry.path}`)
  assert.deepEqual(await listed(1), ['dir /home/user/d/e', 'symlink /home/user/d/link'])
  assert.deepEqual(await listed(2), ['dir /home/user/d/e', 'file /home/user/d/e/f', 'symlink /home/user/d/link'])
  const info = await files.getInfo('d/e/f')
  assert.deepEqual([info.size, info.mode, info.permissions], [3, 0o644, '-rw-r--r--'])
  assert.ok(Math.abs(info.modifiedTime - Date.now()) < 600_000)
  assert.equal((await files.getInfo('d/link')).symlinkTarget, 'e/f')
  assert.equal((await files.rename('d/e/f', '/tmp/g/h')).path, '/tmp/g/h')
  await files.remove('d')
  await files.remove('d')
  assert.deepEqual([await files.exists('d'), await files.exists('/tmp/g/h')], [false, true])
})

test('a failure has the class that a program expects', async () => {
  await assert.rejects(files.read('missing'), e2b.FileNotFoundError)
  await assert.rejects(files.list('missing'), e2b.FileNotFoundError)
  await assert.rejects(files.watchDir('missing', () => {}), e2b.FileNotFoundError)
  await assert.rejects(files.read('/tmp'), e2b.InvalidArgumentError)
  await assert.rejects(files.remove(''), e2b.InvalidArgumentError)
  await assert.rejects(files.write('f', 'x', { metadata: { a: 'b' } }), e2b.TemplateError)
  await sh(sandbox, 'cat /dev/zero >/tmp/full || true')
  await assert.rejects(files.write('/tmp/more', 'x'.repeat(1 << 20)), e2b.NotEnoughSpaceError)
  await files.remove('/tmp/full')
})

test('a watch reports each kind of change', async () => {
  await files.makeDir('watched/sub')
  const seen = new Set()
  const watch = await files.watchDir('watched', (event) => void seen.add(`${event.type} ${event.name}`), { recursive: true })
  await sh(sandbox, 'cd watched/sub; echo x >a; chmod 600 a; mv a b; rm b')
  await eventually(() => seen.has('remove sub/b'))
  await watch.stop()
  assert.deepEqual([...seen], ['create sub/a', 'write sub/a', 'chmod sub/a', 'rename sub/a', 'create sub/b', 'remove sub/b'])
})

test('a signed URL opens one file of one sandbox, for one operation, until it expires', async (t) => {
  const other = await sandboxFor(t)
  await other.files.write('signed', 'theirs')
  const body = new FormData()
  body.append('file', new Blob(['ours']), 'ignored')
  assert.equal((await fetch(await sandbox.uploadUrl('signed'), { method: 'POST', body })).status, 200)

  const url = await sandbox.downloadUrl('signed', { useSignatureExpiration: 600 })
  assert.equal(await (await fetch(url)).text(), 'ours')
  assert.equal(await (await fetch(await other.downloadUrl('signed', { user: 'user' }))).text(), 'theirs')
  const refused = [
    fetch(url, { method: 'POST', body }),
    fetch(url.replace('path=signed', 'path=.profile')),
    fetch(url.replace('signature_expiration=', 'signature_expiration=1')),
    fetch(`${url}&username=root`),
    fetch(await sandbox.downloadUrl('signed', { useSignatureExpiration: -5 })),
  ]
  assert.deepEqual((await Promise.all(refused)).map((reply) => reply.status), [401, 401, 401, 401, 401])
})
