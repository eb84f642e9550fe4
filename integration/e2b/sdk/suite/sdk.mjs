// Loads the pair of SDKs that $PAIR names, and makes sure that they can reach nothing but loopback.
import assert from 'node:assert/strict'
import dns from 'node:dns'
import { setTimeout as sleep } from 'node:timers/promises'

const address = new URL(process.env.E2B_API_URL).hostname
assert.match(address, /^127(\.\d+){3}$/)
export const domain = 'previews.test'

dns.lookup = (host, options, callback = options) => {
  if (!host.endsWith(`.${domain}`)) return process.nextTick(callback, new Error(`${host} is not the test's daemon`))
  if (options.all) return process.nextTick(callback, null, [{ address, family: 4 }])
  process.nextTick(callback, null, address, 4)
}

export const isNew = process.env.PAIR === 'new'
export const onPods = process.env.ENGINE === 'kubernetes'
export const filesAlone = isNew ? { mode: 'filesystem' } : { keepMemory: false }
export const modules = new URL(`../${process.env.PAIR}/node_modules/`, import.meta.url)
export const e2b = await import(new URL('e2b/dist/index.mjs', modules))
export const interpreter = await import(new URL('@e2b/code-interpreter/dist/index.mjs', modules))
export const { Sandbox } = e2b

// With any of these left out, an SDK would call E2B's own service.
const settings = new e2b.ConnectionConfig()
const hosts = [settings.apiUrl, settings.sandboxUrl, `https://${settings.domain}`].map((url) => new URL(url).hostname)
assert.deepEqual(hosts, [address, address, domain])

/** Makes a sandbox that is killed when the test ends. */
export async function sandboxFor(t, options = {}, template = 'base') {
  const sandbox = await Sandbox.create(template, options)
  t.after(() => sandbox.kill())
  return sandbox
}

/** Returns the output of a command that must succeed, trimmed. */
export async function sh(sandbox, script, options) {
  return (await sandbox.commands.run(script, options)).stdout.trim()
}

/** Waits for a condition, for a minute at most. */
export async function eventually(met) {
  for (const deadline = Date.now() + 60_000; !(await met()); await sleep(20)) {
    assert.ok(Date.now() < deadline, `gave up waiting until ${met}`)
  }
}

/** Returns every page of a listing. */
export async function all(paginator) {
  const items = []
  while (paginator.hasNext) items.push(...(await paginator.nextItems()))
  return items
}
