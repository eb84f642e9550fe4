//go:build bench

package bench_test

import (
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func BenchmarkNetworkExec(b *testing.B) {
	d := rig.Start(b, rig.Options{Listen: true})
	taken := alternate(20, rounds(100, execTrue(b, d.WithKey("ann").Box(api.Spec{}))), rounds(100, execTrue(b, d.Box(api.Spec{}))))
	within("`exec` of `true` over kept-alive TLS", taken[0], "Through the socket", taken[1], 1.3)
}

// crowd opens 1,000 connections that show no key. A third are silent, a third stop inside
// the handshake, and a third finish that and then send a request's head at a byte a second.
func crowd(b *testing.B, d *rig.Daemon) (disperse func()) {
	var all, slow []net.Conn
	for i := range 1000 {
		var conn net.Conn
		var err error
		if i%3 == 2 {
			conn, err = d.Listener.Dial(b.Context())
			slow = append(slow, conn)
		} else {
			conn, err = net.Dial("tcp", d.Listener.Address)
		}
		rig.Check(b, err)
		_, err = io.WriteString(conn, []string{"", "\x16\x03\x01\x20\x00\x01", "GET /v1/info HTTP/1.1\r\nA: "}[i%3])
		rig.Check(b, err)
		all = append(all, conn)
	}
	done := make(chan struct{})
	go func() {
		ticker := time.NewTicker(time.Second / time.Duration(len(slow)))
		defer ticker.Stop()
		for i := 0; ; i++ {
			select {
			case <-done:
				return
			case <-ticker.C:
				_, _ = io.WriteString(slow[i%len(slow)], "a") // the count at the end shows one that has closed
			}
		}
	}()
	awaitUnchecked(d, len(all))
	return func() {
		awaitUnchecked(d, len(all))
		close(done)
		for _, conn := range all {
			_ = conn.Close()
		}
		awaitUnchecked(d, 0)
	}
}

func awaitUnchecked(d *rig.Daemon, count int) {
	d.AwaitMetric(fmt.Sprintf(`sandboxd_network_connections{state="unchecked"} %d`, count))
}

func BenchmarkNetworkCrowd(b *testing.B) {
	d := rig.Start(b, rig.Options{Listen: true})
	ann := d.WithKey("ann")
	kept := execTrue(b, ann.Box(api.Spec{}))
	anew := func() {
		ann.Close()
		kept()
	}
	crowded := func(work func()) func() samples {
		return func() samples {
			defer crowd(b, d)()
			return repeat(200, work)
		}
	}
	repeat(200, anew)
	before := d.Memory("VmRSS")
	disperse := crowd(b, d)
	grown := d.Memory("VmRSS") - before
	disperse()

	taken := alternate(4, crowded(kept), rounds(200, kept), crowded(anew), rounds(200, anew))
	within("`exec` over kept-alive TLS, beside 1,000 slow or silent connections", taken[0], "Without them", taken[1], 2)
	within("`exec` on a new TLS connection, beside those", taken[2], "Without them", taken[3], 2)
	atMost("The daemon's memory for each of those", float64(grown)/1000/1024, 128, "KiB")
}
