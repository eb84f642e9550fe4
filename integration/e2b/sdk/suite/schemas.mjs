// Holds raw replies against the OpenAPI types and the protobuf descriptors that the package brings.
// The JavaScript SDK overlooks a missing field, and the Python one does not.
import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { test } from 'node:test'
import { eventually, modules } from './sdk.mjs'

const require = createRequire(new URL('e2b/', modules))
const { fromJson } = require('@bufbuild/protobuf')
const { fileDesc } = require('@bufbuild/protobuf/codegenv2')
const { file_google_protobuf_timestamp: timestamp } = require('@bufbuild/protobuf/wkt')
const ts = createRequire(new URL('../../../../client/node/', import.meta.url))('typescript')
const packaged = (name) => readFileSync(new URL(`e2b/dist/${name}`, modules), 'utf8')

const services = new Map()
for (const [, encoded] of packaged('index.mjs').matchAll(/fileDesc\("([^"]+)"/g)) {
  const [service] = fileDesc(encoded, [timestamp]).services
  services.set(service.typeName, service)
}

const headers = { 'X-API-Key': process.env.E2B_API_KEY }
const send = (method, path, body) => fetch(process.env.E2B_API_URL + path, { method, headers, body })

/** Each is a declaration that compiles only if a reply has the type that the package gives its route and status. */
const claims = []

async function rest(method, route, { id = headers['E2b-Sandbox-Id'], body, status, query = '', paths = 'paths' }) {
  const reply = await send(method, route.replace(/{\w+}/, id) + query, body && JSON.stringify(body))
  const text = await reply.text()
  assert.equal(reply.status, status, text)
  const type = `${paths}['${route}']['${method.toLowerCase()}']['responses'][${status}]`
  claims.push(text ? `${type}['content']['application/json'] = ${text}` : `${type} = { headers: {} }`)
  return text && JSON.parse(text)
}

/** Returns what the compiler has against the claims. */
function faults(declarations) {
  const types = packaged('index.d.mts')
  const source = types + declarations.map((claim, i) => `\nconst reply${i}: ${claim}`).join('')
  const options = { strict: true, noResolve: true, types: [], lib: ['lib.es5.d.ts'] }
  const host = ts.createCompilerHost(options)
  const { readFile } = host
  host.readFile = (name) => (name === 'replies.ts' ? source : readFile(name))
  const program = ts.createProgram(['replies.ts'], options, host)
  const file = program.getSourceFile('replies.ts')
  return [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)]
    .filter((fault) => fault.start >= types.length)
    .map((fault) => ts.flattenDiagnosticMessageText(fault.messageText, '\n'))
}

const called = new Set()

/** Yields a method's replies. Each must parse with no unknown field. */
async function* rpc(name, ...requests) {
  const [service, methodName] = name.split('/')
  const method = services.get(service).methods.find((candidate) => candidate.name === methodName)
  called.add(name)
  const checked = (json) => (fromJson(method.output, json), json)
  if (method.methodKind === 'unary') {
    const reply = await send('POST', `/${name}`, JSON.stringify(requests[0]))
    assert.equal(reply.status, 200, name)
    return yield checked(await reply.json())
  }
  const frames = requests.flatMap((request) => {
    const [head, text] = [Buffer.alloc(5), Buffer.from(JSON.stringify(request))]
    head.writeUInt32BE(text.length, 1)
    return [head, text]
  })
  let pending = Buffer.alloc(0)
  for await (const chunk of (await send('POST', `/${name}`, Buffer.concat(frames))).body) {
    pending = Buffer.concat([pending, chunk])
    for (let end; pending.length >= 5 && pending.length >= (end = 5 + pending.readUInt32BE(1)); pending = pending.subarray(end)) {
      const message = JSON.parse(pending.subarray(5, end))
      if (pending[0] === 2) return assert.deepEqual(message, {})
      yield checked(message)
    }
  }
  assert.fail(`${name} had no last frame`)
}

async function drain(replies) {
  const all = []
  for await (const reply of replies) all.push(reply)
  return all
}

const call = async (name, ...requests) => (await drain(rpc(name, ...requests)))[0]

test('the replies of the control plane have the types of the OpenAPI document', async () => {
  const box = '/sandboxes/{sandboxID}'
  const made = await rest('POST', '/v2/sandboxes', { body: { templateID: 'base', metadata: { a: 'b' } }, status: 201 })
  Object.assign(headers, { 'E2b-Sandbox-Id': made.sandboxID, 'X-Access-Token': made.envdAccessToken })
  await rest('POST', '/sandboxes', { body: { templateID: 'online', secure: true }, status: 201 })
  await rest('POST', '/v2/sandboxes', { body: { templateID: 'none' }, status: 400 })
  await rest('GET', box, { status: 200 })
  await rest('GET', box, { id: 'none', status: 404 })
  await eventually(async () => (await rest('GET', `${box}/metrics`, { status: 200 })).length === 1)
  await rest('POST', `${box}/timeout`, { body: { timeout: 600 }, status: 204 })
  await rest('PUT', `${box}/network`, { body: {}, status: 204 })
  const [{ sandbox: fork }] = await rest('POST', `${box}/fork`, { body: {}, status: 201 })
  await rest('DELETE', box, { id: fork.sandboxID, status: 204 })
  const { snapshotID } = await rest('POST', `${box}/snapshots`, { body: {}, status: 201 })
  await rest('GET', '/snapshots', { status: 200 })
  await rest('DELETE', '/templates/{templateID}', { id: snapshotID, status: 204 })
  await rest('POST', `${box}/pause`, { body: { memory: false }, status: 204 })
  await rest('POST', `${box}/pause`, { status: 409 })
  await rest('GET', box, { status: 200 })
  assert.equal((await rest('GET', '/v2/sandboxes', { status: 200 })).length, 2)
  await rest('POST', `${box}/connect`, { body: { timeout: 600 }, status: 201 })
  await rest('POST', `/v2${box}/connect`, { body: {}, status: 200 })
  const paths = packaged('index.d.mts').match(/interface (paths\$\d+) {\s+"\/(envs|files|health)"/)[1]
  await rest('POST', '/files', { body: 'text', query: '?path=f', status: 200, paths })
  await rest('GET', '/files', { query: '?path=missing', status: 404, paths })

  const spoiled = claims[0].replace('"clientID"', '"client"')
  const found = faults([...claims, spoiled])
  assert.equal(found.length, 1, found.join('\n'))
  assert.match(found[0], /client/)
})

test('the replies of every method parse as its descriptor says', async () => {
  const [P, F] = ['process.Process/', 'filesystem.Filesystem/']
  const start = rpc(`${P}Start`, { process: { cmd: 'sh', args: ['-c', 'ln -s f link; cat; echo err >&2; exit 1'], envs: { A: 'b' }, cwd: '~' }, tag: 'cat' })
  await start.next()
  const cat = { process: { tag: 'cat' } }
  const joined = rpc(`${P}Connect`, cat)
  await joined.next()
  assert.equal((await call(`${P}List`, {})).processes[0].tag, 'cat')
  await call(`${P}SendInput`, { ...cat, input: { stdin: btoa('a') } })
  await call(`${P}StreamInput`, { start: cat }, { keepalive: {} }, { data: { input: { stdin: btoa('b') } } })
  await call(`${P}CloseStdin`, cat)
  const events = (await drain(start)).map((reply) => reply.event)
  assert.equal(events.map((event) => atob(event.data?.stdout ?? '')).join(''), 'ab')
  assert.deepEqual((await drain(joined)).at(-1).event.end, { exitCode: 1, exited: true, status: 'exit status 1', error: 'exit status 1' })

  const terminal = rpc(`${P}Start`, { process: { cmd: 'sh', args: ['-c', 'echo up; exec sleep 600'] }, pty: { size: { cols: 80, rows: 24 } } })
  const process = (await terminal.next()).value.event.start
  assert.ok((await terminal.next()).value.event.data.pty)
  await call(`${P}Update`, { process, pty: { size: { cols: 1, rows: 1 } } })
  await call(`${P}SendSignal`, { process, signal: 'SIGNAL_SIGTERM' })
  assert.match((await drain(terminal)).at(-1).event.end.error, /SIGTERM/)

  // Python's synchronous SDK polls, and no JavaScript one does.
  const watcher = await call(`${F}CreateWatcher`, { path: '' })
  const watch = rpc(`${F}WatchDir`, { path: '' })
  await watch.next()
  await call(`${F}MakeDir`, { path: 'd' })
  const created = { name: 'd', type: 'EVENT_TYPE_CREATE' }
  assert.deepEqual((await watch.next()).value, { filesystem: created })
  await watch.return()
  let polled
  await eventually(async () => (polled = (await call(`${F}GetWatcherEvents`, watcher)).events).length > 0)
  assert.deepEqual([polled, await call(`${F}GetWatcherEvents`, watcher)], [[created], { events: [] }])
  await call(`${F}RemoveWatcher`, watcher)
  assert.equal((await send('POST', `/${F}GetWatcherEvents`, JSON.stringify(watcher))).status, 404)
  assert.equal((await call(`${F}ListDir`, { path: '', depth: 2 })).entries.length, 4)
  await call(`${F}Stat`, { path: 'link' })
  await call(`${F}Move`, { source: 'd', destination: 'e' })
  await call(`${F}Remove`, { path: 'e' })

  const declared = [...services.values()].flatMap((service) => service.methods.map((method) => `${service.typeName}/${method.name}`))
  assert.deepEqual([...called].sort(), declared.sort())
})
