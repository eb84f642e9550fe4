//go:build integration

package node_test

import (
	"fmt"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestAPullIsListedAndAMissingImageIsNotFound(t *testing.T) {
	prepare(t)
	registry := rig.StartRegistry(t, false)
	registry.Publish("a:1")
	registry.Stall()
	d := rig.Start(t, rig.Options{Config: fmt.Sprintf("profiles: {default: {pool: 0, images: ['%s/*']}}", registry.Host)})

	out := rig.Output(t, script(t, d.Variables, fmt.Sprintf(`
const client = new Client(), image = %q, hangUp = new AbortController();
await client.create({ image: image + ":2" }).catch((error) => console.log(error.name, error.code));
const creating = client.create({ image: image + ":1" }, { signal: hangUp.signal }).catch(() => {});
let pull;
while (!pull?.downloaded_bytes) [pull] = await client.pulls();
console.log(pull.image, pull.state, pull.layers, (await client.pulls({ image })).length);
hangUp.abort();
await creating;`, registry.Host+"/a")))

	rig.WantText(t, out, "NotFoundError image_not_found\n", registry.Host+"/a:1 pulling 1 0")
}
