package fake_test

import (
	"fmt"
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
				return enginetest.Subject{Engine: engine, Kill: func(instance containers.Instance) { instance.(*fake.Container).Kill(api.EndLost) }}
			})
		})
	}
}
