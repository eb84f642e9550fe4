package fake_test

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/enginetest"
	"github.com/sandboxd/sandboxd/containers/fake"
)

func TestTheFakeKeepsTheContract(t *testing.T) {
	for _, bypass := range []bool{false, true} {
		t.Run(fmt.Sprint("bypass ", bypass), func(t *testing.T) {
			enginetest.Run(t, func(*testing.T) enginetest.Subject {
				engine := fake.New()
				engine.Bypass = bypass
				return enginetest.Subject{
					Engine: engine, Kill: func(instance containers.Instance) { instance.(*fake.Container).Kill(api.EndLost) },
					NewRegistry: func() enginetest.Registry { return registryOf(engine) },
				}
			})
		})
	}
}

func registryOf(engine *fake.Engine) enginetest.Registry {
	const host = "registry.test"
	login := &containers.Login{Username: "ci", Password: func() string { return "secret" }}
	return enginetest.Registry{
		Host: host, Login: login, Stall: func() { engine.Stall(fake.Pull) },
		Publish: func(names ...string) {
			image := containers.Image{ID: "sha256:" + strings.ToLower(rand.Text()), SizeBytes: 1 << 20, WorkingDir: "/testbed"}
			for _, name := range names {
				engine.Publish(host+"/"+name, image, login)
			}
		},
	}
}
