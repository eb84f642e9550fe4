import assert from "node:assert/strict";
import { test } from "node:test";

import { SandboxdBackend } from "sandboxd/deepagents";

import { client, collect, eventually } from "./shared.js";

const disk_bytes = 64 << 20;
const spec = { profile: "dev", user: "root", limits: { disk_bytes } };

test("a root sandbox reports its disk, and serves an agent in its own directory", async (t) => {
  const backend = new SandboxdBackend(await client.create({ ...spec, debug: true, workdir: "/srv/app" }));
  t.after(() => backend.close());
  assert.equal((await backend.execute("head -c 8M /dev/zero >/opt/big && pwd")).output, `${backend.workdir}\n`);
  assert.equal(backend.workdir, "/srv/app");
  await eventually(async () => (await backend.sandbox.inspect()).usage?.disk_bytes >= 8 << 20);

  const { host, profiles } = await client.info();
  const { policy } = await backend.sandbox.attestation();
  assert.deepEqual([policy.disk, policy.debug], [{ size_bytes: disk_bytes, quota: host.disk_quota }, true]);
  assert.deepEqual(profiles.map(({ name, allow_root }) => [name, allow_root]), [["default", false], ["dev", true], ["reused", false]]);
});

test("commands and file calls have the rights of their user", async (t) => {
  const root = await client.create(spec);
  t.after(() => root.close());
  const { files } = root;
  await root.exec("useradd -m ann && chmod 700 /root && echo hush >/root/secret && touch /root/old");
  assert.equal((await root.exec("whoami", { user: "ann" })).stdout, "ann\n");
  assert.equal((await client.run("whoami", { user: "nobody", sandbox: spec })).stdout, "nobody\n");

  const tar = Buffer.concat(await collect(files.readArchive("/home/ann")));
  for (const use of [
    (options) => files.read("/root/secret", options),
    (options) => collect(files.stream("/root/secret", options)),
    (options) => files.write("/root/new", "x", options),
    (options) => files.remove("/root/old", options),
    (options) => files.stat("/root/secret", options),
    (options) => files.list("/root", options),
    (options) => collect(files.readArchive("/root", options)),
    (options) => files.writeArchive("/root/copy", tar, options),
  ]) {
    await assert.rejects(use({ user: "ann" }), { code: "permission_denied" }, String(use));
    await use({});
  }
  assert.deepEqual(await files.glob("/root/secr*", { user: "ann" }), []);
  assert.equal((await files.glob("/root/secr*")).length, 1);
});
