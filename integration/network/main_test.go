//go:build integration

// Package network_test covers the listener on the network and previews, with real daemons on real Docker.
package network_test

import (
	"io"
	"os"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// wantEnd reads a stream, and fails the test unless that ends.
func wantEnd(t *testing.T, what string, stream io.ReadCloser) {
	t.Helper()
	giveUp := time.AfterFunc(rig.Patience, func() { _ = stream.Close() })
	_, _ = io.Copy(io.Discard, stream) // a broken connection is an end too
	if !giveUp.Stop() {
		t.Errorf("%s is still open", what)
	}
}
