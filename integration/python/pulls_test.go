//go:build integration

package python_test

import (
	"fmt"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestAPullIsListedAndAMissingImageIsNotFound(t *testing.T) {
	t.Parallel()
	registry := rig.StartRegistry(t, false)
	registry.Publish("a:1")
	registry.Stall()
	d := rig.Start(t, rig.Options{Config: fmt.Sprintf("profiles: {default: {pool: 0, images: ['%s/*']}}", registry.Host)})

	out := rig.Output(t, python(t, d, "-c", `
import sys, threading, sandboxd
client, image = sandboxd.Client(), sys.argv[1]
try:
    client.run("true", sandbox={"image": image + ":2"})
except sandboxd.NotFoundError as error:
    print("not found:", error.code)
threading.Thread(target=lambda: client.run("true", sandbox={"image": image + ":1"}), daemon=True).start()
while not (pulls := client.pulls()) or not pulls[0].downloaded_bytes:
    pass
print(pulls[0].image, pulls[0].state, pulls[0].layers, client.pulls(image=image))`, registry.Host+"/a"))

	rig.WantText(t, out, "not found: image_not_found", registry.Host+"/a:1 pulling 1 []")
}
