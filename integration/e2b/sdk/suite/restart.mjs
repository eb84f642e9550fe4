// Runs with the argument "before", and after a kill of the daemon with "after".
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Sandbox, all, filesAlone, onPods, sh } from './sdk.mjs'

const templates = onPods ? ['base'] : ['base', 'disk']

test('paused sandboxes come back with their files, variables and metadata', async () => {
  if (process.argv[2] === 'before') {
    for (const template of templates) {
      const sandbox = await Sandbox.create(template, { metadata: { template }, envs: { KEPT: 'yes' } })
      await sandbox.files.write('f', template)
      await sandbox.pause(onPods ? filesAlone : {})
    }
    return
  }
  const found = await all(Sandbox.list({ order: 'asc' }))
  assert.deepEqual(found.map((entry) => [entry.state, entry.metadata.template]), templates.map((template) => ['paused', template]))
  for (const { sandboxId, templateId } of found) {
    await assert.rejects(Sandbox.connect(sandboxId, { apiKey: process.env.OTHER_KEY }), /not found/)
    const [sandbox] = await Promise.all([Sandbox.connect(sandboxId), Sandbox.connect(sandboxId)])
    assert.equal(await sh(sandbox, 'echo $(whoami) $KEPT $(cat f)'), `user yes ${templateId}`)
    await sandbox.kill()
  }
  assert.deepEqual(await all(Sandbox.list()), [])
})
