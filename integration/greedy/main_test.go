//go:build integration

// Package greedy_test shows, on real Docker, that one caller cannot take the daemon's memory.
package greedy_test

import (
	"os"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }
