import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Sandbox, domain, e2b, eventually, interpreter, sandboxFor, sh, filesAlone, onPods } from './sdk.mjs'

// The profile online allows a.test and b.test, which are both the test's own server at this port.
const port = process.argv[2]
const reached = (sandbox) => sh(sandbox, `for h in a b; do curl -fs http://$h.test:${port} >/dev/null && echo -n $h; done; true`)

test('the profile decides the network, whatever is asked', async (t) => {
  const locked = await sandboxFor(t, { allowInternetAccess: true })
  assert.equal(await reached(locked), '')
  assert.equal((await locked.getInfo()).allowInternetAccess, false)
  await assert.rejects(locked.updateNetwork({ allowOut: [`a.test:${port}`] }), /permits no network/)
  assert.equal(await reached(await sandboxFor(t, { allowInternetAccess: false }, 'online')), '')
})

test('rules narrow what the profile allows, and last through a pause', async (t) => {
  const sandbox = await sandboxFor(t, { network: { allowOut: [`a.test:${port}`], denyOut: [e2b.ALL_TRAFFIC] } }, 'online')
  assert.equal(await reached(sandbox), 'a')
  await assert.rejects(sandbox.updateNetwork({ allowOut: ['c.test'] }), /does not allow c.test/)
  await sandbox.updateNetwork({})
  assert.equal(await reached(sandbox), 'ab')
  await sandbox.updateNetwork({ allowOut: [`b.test:${port}`] })
  await sandbox.pause(onPods ? filesAlone : {})
  await sandbox.connect({ onResume: 'reboot' })
  assert.equal(await reached(sandbox), 'b')
  assert.deepEqual((await sandbox.getInfo()).network.allowOut, [`b.test:${port}`])
})

const echoHeaders = `
import http.server
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200); self.end_headers(); self.wfile.write(f"{self.path} {self.headers}".encode())
http.server.HTTPServer(("127.0.0.1", 8000), Handler).serve_forever()`

async function serving(t, options, headers = () => ({})) {
  const sandbox = await sandboxFor(t, options)
  await sandbox.files.write('serve.py', echoHeaders)
  await sandbox.commands.run('python3 serve.py', { background: true })
  const url = `https://${sandbox.getHost(8000)}`
  await eventually(async () => (await fetch(url, { headers: headers(sandbox) })).ok)
  return { sandbox, url }
}

test('getHost leads to a port, on every path, and no key or token goes with it', async (t) => {
  const { sandbox, url } = await serving(t)
  const headers = { 'X-API-Key': process.env.E2B_API_KEY, 'X-Access-Token': sandbox.envdAccessToken, 'E2B-Traffic-Access-Token': sandbox.trafficAccessToken }
  for (const path of ['/v2/sandboxes', '/v1/sandboxes', '/files']) {
    const seen = await (await fetch(url + path, { headers })).text()
    assert.ok(seen.startsWith(`${path} `), seen)
    assert.ok(Object.values(headers).every((secret) => !seen.includes(secret)), seen)
  }
  assert.equal((await fetch(`https://${sandbox.getHost(8001)}`)).status, 502)
  await sandbox.kill()
  assert.equal((await fetch(url)).ok, false)
})

test('a port that is not public needs the traffic token', async (t) => {
  const withToken = (sandbox) => ({ 'E2B-Traffic-Access-Token': sandbox.trafficAccessToken })
  const { url } = await serving(t, { network: { allowPublicTraffic: false } }, withToken)
  assert.equal((await fetch(url)).status, 401)
  assert.equal((await fetch(url, { headers: withToken(await sandboxFor(t)) })).status, 401)
})

test('the domain alone is enough to point an SDK here', async (t) => {
  delete process.env.E2B_API_URL
  delete process.env.E2B_SANDBOX_URL
  assert.equal(new URL(new e2b.ConnectionConfig().apiUrl).hostname, `api.${domain}`)
  const sandbox = await interpreter.Sandbox.create()
  t.after(() => Sandbox.kill(sandbox.sandboxId))
  await sh(sandbox, 'echo 42 >f')
  assert.equal((await sandbox.runCode('int(open("f").read())')).text, '42')
  assert.equal(await (await fetch(await sandbox.downloadUrl('f'))).text(), '42\n')
})
