package servicetest

import (
	"encoding/json"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link/linktest"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

// Simulate runs a test against a daemon on a simulated clock. The test fails if it leaves a goroutine.
func Simulate(t *testing.T, config string, test func(*testing.T, *Daemon)) {
	t.Helper()
	InBubble(t, func(t *testing.T) { test(t, Start(t, Options{Config: config})) })
}

// InBubble is [linktest.InBubble] for a test that starts its own daemons.
func InBubble(t *testing.T, test func(*testing.T)) {
	t.Helper()
	linktest.InBubble(t, func(t *testing.T) {
		// A bubble's clock stops with its test, and a goroutine that is in a bounded wait has not leaked.
		t.Cleanup(func() { Pass(time.Minute) })
		test(t)
	})
}

// Pass lets simulated time go by, and all that it sets off come to rest.
func Pass(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}

// As passes use a call of the caller's, and ends that.
func (d *Daemon) As(caller policy.Principal, use func(*service.Call)) {
	d.t.Helper()
	call, err := d.Service.Begin(caller)
	d.check(err)
	defer call.End()
	use(call)
}

// Create returns a new sandbox of the caller's.
func (d *Daemon) Create(caller policy.Principal, spec api.Spec) (created api.Sandbox) {
	d.t.Helper()
	var err error
	d.As(caller, func(call *service.Call) {
		err = call.Create(d.t.Context(), spec, func(sandbox api.Sandbox) error {
			created = sandbox
			return nil
		})
	})
	d.check(err)
	return created
}

// EventData returns the data of a sandbox's events of one type, oldest first.
func EventData[T any](d *Daemon, sandboxID string, eventType api.EventType) (found []T) {
	d.t.Helper()
	d.check(d.Events.Flush())
	d.check(d.Events.Read(d.t.Context(), 0, false, func(batch []api.Event) error {
		for _, event := range batch {
			if event.SandboxID == sandboxID && event.Type == eventType {
				var data T
				d.check(json.Unmarshal(event.Data, &data))
				found = append(found, data)
			}
		}
		return nil
	}))
	return found
}

// LogLines counts the entries of the log whose message holds the words.
func (d *Daemon) LogLines(words string) (count int) {
	for _, entry := range d.Logged.AllEntries() {
		if strings.Contains(entry.Message, words) {
			count++
		}
	}
	return count
}
