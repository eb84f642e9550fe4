package service_test

import (
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
)

func TestAgentsStreamsCountAgainstTheOwnerAndTooManyEndItsSandbox(t *testing.T) {
	simulate(t, noPool, func(w world) {
		id, neighbour := w.Create(alice, api.Spec{}).ID, w.Create(alice, api.Spec{}).ID
		agent := w.Engine.Container(id).Session()
		before := w.Budget.Held()

		for range link.MaxAgentStreams {
			ok(agent.Open(link.Request{Op: link.OpProxy}))
		}
		pass(time.Second)

		if counted := w.Budget.Held() - before; counted < link.MaxAgentStreams*link.ChunkBytes || w.endReason(id) != "" {
			w.Errorf("%d bytes are counted, and the sandbox ended as %q", counted, w.endReason(id))
		}

		_, _ = agent.Open(link.Request{Op: link.OpProxy})
		pass(time.Second)

		if w.endReason(id) != api.EndFailed || w.endReason(neighbour) != "" || w.Budget.Held() > before {
			w.Errorf("the sandboxes ended as %q and %q, and %d bytes more are held", w.endReason(id), w.endReason(neighbour), w.Budget.Held()-before)
		}
	})
}
