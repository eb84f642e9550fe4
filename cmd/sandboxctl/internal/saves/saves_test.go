package saves

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandboxd/sandboxd/api"
)

// slowDaemon saves until a set time, and removes the container at the next delete after that.
type slowDaemon struct {
	done    time.Time
	outcome api.SaveStatus
	down    error
}

func (d slowDaemon) cleanup() api.Cleanup {
	if time.Now().Before(d.done) {
		return api.Cleanup{Status: api.CleanupPending, Saved: api.SavePending}
	}
	return api.Cleanup{Status: api.CleanupPending, Saved: d.outcome, Reason: "no room"}
}

func (d slowDaemon) Delete(context.Context, string) (api.Cleanup, error) {
	cleanup := d.cleanup()
	if cleanup.Saved != api.SavePending {
		cleanup.Status = api.CleanupSucceeded
	}
	return cleanup, d.down
}

func (d slowDaemon) Get(context.Context, string) (api.Sandbox, error) {
	return api.Sandbox{Cleanup: new(d.cleanup())}, d.down
}

func TestDeleteOutwaitsALongSaveAndThenAsksAboutTheRemoval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		daemon := slowDaemon{done: time.Now().Add(10 * time.Minute), outcome: api.SaveSucceeded}

		cleanup, err := Delete(t.Context(), daemon, "sb-1")

		if err != nil || cleanup.Saved != api.SaveSucceeded || cleanup.Status != api.CleanupSucceeded {
			t.Errorf("Delete() = %+v, %v, want both succeeded", cleanup, err)
		}
	})
}

func TestTheWaitEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()

		_, err := Delete(ctx, slowDaemon{done: time.Now().Add(time.Hour)}, "sb-1")

		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Delete() = %v, want the context's error", err)
		}
	})
}

func TestEndFailsOnlyOverFilesThatAreNotKnownToBeSaved(t *testing.T) {
	down := errors.New("down")
	for _, c := range []struct {
		daemon        slowDaemon
		persist, want string
	}{
		{daemon: slowDaemon{outcome: api.SaveSucceeded}, persist: "dev"},
		{daemon: slowDaemon{outcome: api.SaveFailed}, persist: "dev", want: "no room"},
		{daemon: slowDaemon{down: down}, persist: "dev", want: "not known whether"},
		{daemon: slowDaemon{down: down}},
	} {
		_, err := End(t.Context(), c.daemon, api.Sandbox{ID: "sb-1", Persist: c.persist})
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v gave %v", c, err)
		}
	}
}
