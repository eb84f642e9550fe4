//go:build integration

// Package policy_test covers attestation, Landlock and egress, on real Docker.
package policy_test

import (
	"os"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }
