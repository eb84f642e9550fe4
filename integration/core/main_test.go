//go:build integration

// Package core_test covers commands, confinement and the lifecycle, on real Docker.
package core_test

import (
	"os"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }
