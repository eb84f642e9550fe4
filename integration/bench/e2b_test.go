//go:build bench

package bench_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/integration/rig"
	"github.com/sandboxd/sandboxd/integration/rig/e2b"
)

func BenchmarkE2B(b *testing.B) {
	docker := newPlainDocker(b)
	d := rig.Start(b, rig.Options{Config: defaultPool + "\ne2b: {templates: {base: default}}", Listen: true})
	sdk := e2b.Node(b, d, "old", "bench.mjs")
	sdk.Stderr = os.Stderr
	asks, err := sdk.StdinPipe()
	rig.Check(b, err)
	answers, err := sdk.StdoutPipe()
	rig.Check(b, err)
	rig.Background(b, sdk)
	throughSDK := func() samples {
		settle(b, d, 4)
		var taken time.Duration
		_, err := fmt.Fprintln(asks)
		rig.Check(b, err)
		_, err = fmt.Fscan(answers, &taken)
		rig.Check(b, err)
		settle(b, d, 4)
		return samples{taken}
	}
	alternate(5, throughSDK) // the pool learns what is asked for, and Node opens its connections

	taken := alternate(40, throughSDK, func() samples {
		var id string
		defer func() { docker.remove(id) }()
		return samples{timed(func() {
			id = docker.start(1<<30, "sleep", "3600")
			docker.exec(id, nil, "/bin/bash", "-l", "-c", "true")
		})}
	})
	faster("A warm create and a first command through E2B's SDK, over TLS", taken[0], "Docker's create, start and exec", taken[1], 10)
}
