//go:build integration

// Package engine_test holds each real engine to the contract that the fake one keeps.
package engine_test

import (
	"crypto/rand"
	"os"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/docker"
	"github.com/sandboxd/sandboxd/containers/enginetest"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

func TestDockerKeepsTheContract(t *testing.T) {
	enginetest.Run(t, func(t *testing.T) enginetest.Subject {
		engine, err := docker.New(strings.ToLower(rand.Text()), rig.Dir(t)+"/mounts")
		rig.Check(t, err)
		rig.Check(t, engine.Prepare(rig.Program("sandbox-agent")))
		return enginetest.Subject{
			Engine: engine, Kill: func(instance containers.Instance) { rig.Docker(t, "kill", instance.ID()) },
			NewRegistry: func() enginetest.Registry { return startRegistry(t) },
		}
	})
}

func startRegistry(t *testing.T) enginetest.Registry {
	registry := rig.StartRegistry(t, true)
	return enginetest.Registry{
		Host: registry.Host, Publish: func(names ...string) { registry.Publish(names...) }, Stall: func() { registry.Stall() },
		Login: &containers.Login{Username: rig.RegistryUser, Password: func() string { return rig.RegistryPassword }},
	}
}
