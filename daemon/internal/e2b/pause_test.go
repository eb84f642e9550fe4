package e2b

import (
	"context"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/containers/fake"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/gate/gatetest"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

const (
	wakeful = `{"autoPause": true, "autoResume": {"enabled": true}}`
	// overtaking is how long a request that ought to wait is given to show that it does not.
	overtaking = 200 * time.Millisecond
)

// age has a sandbox's max_ttl seem to leave it that long.
func (f fixture) age(box session, left time.Duration) {
	g := f.transport.guests.find(box.SandboxID)
	release, err := f.transport.turns.Take(f.t.Context(), ownedID{g.owner, g.id})
	f.check(err)
	defer release()
	g.lastMoment = time.Now().Add(left)
}

// sendAside returns a channel that is closed once the reply has come, and has been checked.
func (f fixture) sendAside(status int, words, target string, headers header) <-chan struct{} {
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		f.want(status, words, target, headers, "")
	}()
	return answered
}

func TestANewTimeoutTakesNoneOfTheTimeForTheSave(t *testing.T) {
	f := start(t, settings+gatetest.Keys("ann"))
	box := f.open("POST /v2/sandboxes", withKey("ann"), wakeful)
	f.age(box, saveMargin+20*time.Second)

	f.want(http.StatusNoContent, "", "POST /sandboxes/"+box.SandboxID+"/timeout", withKey("ann"), `{"timeout": 300}`)

	g := f.transport.guests.find(box.SandboxID)
	if margin := g.lastMoment.Sub(g.known().EndAt); margin < saveMargin-5*time.Second {
		t.Errorf("the pause is %v before the end, want %v", margin, saveMargin)
	}
}

func TestASandboxThatCouldNotBeSavedAgainIsNotWoken(t *testing.T) {
	f := start(t, settings+gatetest.Keys("ann"))
	box := f.open("POST /v2/sandboxes", withKey("ann"), wakeful)
	at := "POST /sandboxes/" + box.SandboxID
	f.want(http.StatusOK, "", "POST /files?path=f", box.header(), "kept")
	f.want(http.StatusNoContent, "", at+"/pause", withKey("ann"), "")
	f.want(http.StatusNoContent, "", "GET /health", box.header(), "")
	f.want(http.StatusNoContent, "", at+"/pause", withKey("ann"), "")
	f.age(box, saveMargin)

	f.want(http.StatusBadGateway, "connect to it first", "GET /health", box.header(), "")
	f.want(http.StatusBadGateway, "paused", "GET /", header{"Host": "8000-" + box.SandboxID + ".sbx.test"}, "")

	revived := f.open(at+"/connect", withKey("ann"), `{"timeout": 45}`)
	if revived.ClientID == box.ClientID {
		t.Error("connect woke the old sandbox, want a new one with a whole lifetime")
	}
	f.want(http.StatusOK, "kept", "GET /files?path=f", revived.header(), "")
}

func TestARequestWaitsForAPauseThatIsUnderWay(t *testing.T) {
	for _, test := range []struct {
		spec   string
		status int
		state  string
	}{{"", http.StatusBadGateway, paused}, {wakeful, http.StatusNoContent, running}} {
		f := start(t, settings+gatetest.Keys("ann"))
		box := f.open("POST /v2/sandboxes", withKey("ann"), test.spec)
		var once sync.Once
		meanwhile := make(chan (<-chan struct{}), 1)
		f.Engine.Use(func(_ context.Context, call fake.Call, _ string) error {
			if call == fake.Agent(link.OpPackPlace) || call == fake.Freeze {
				once.Do(func() {
					meanwhile <- f.sendAside(test.status, "", "GET /health", box.header())
					time.Sleep(overtaking)
				})
			}
			return nil
		})

		f.want(http.StatusNoContent, "", "POST /sandboxes/"+box.SandboxID+"/pause", withKey("ann"), "")

		<-<-meanwhile
		f.want(http.StatusOK, `"state":"`+test.state, "GET /sandboxes/"+box.SandboxID, withKey("ann"), "")
	}
}

func TestAnOwnersListingsReadItsNotesInTurn(t *testing.T) {
	f := start(t, settings+gatetest.Keys("ann", "bob"))
	for _, target := range []string{"GET /v2/sandboxes", "GET /snapshots"} {
		release, err := f.transport.walks.Take(t.Context(), policy.Key("ann").Owner())
		f.check(err)
		answered := f.sendAside(http.StatusOK, "[]", target, withKey("ann"))
		f.want(http.StatusOK, "[]", target, withKey("bob"), "")
		select {
		case <-answered:
			t.Errorf("%s did not wait for its owner's other listing", target)
		case <-time.After(overtaking):
		}
		release()
		<-answered
	}
}
