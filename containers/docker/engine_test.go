package docker

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// behindADial returns an engine with a dial under way, whose request to path gets its answer late. answer is told which request to path it serves.
func behindADial(t *testing.T, path string, answer func(w http.ResponseWriter, number int32)) *Engine {
	var asked atomic.Int32
	held, release := make(chan struct{}), make(chan struct{})
	docker := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Api-Version", oldestAPI)
		if !strings.HasSuffix(r.URL.Path, path) {
			_, _ = fmt.Fprint(w, "null")
			return
		}
		number := asked.Add(1)
		if number == 1 {
			close(held)
			<-release
		}
		answer(w, number)
	}))
	t.Cleanup(docker.Close)
	t.Setenv("DOCKER_HOST", "tcp://"+docker.Listener.Addr().String())
	t.Setenv("DOCKER_CERT_PATH", "")
	engine, err := New("test", t.TempDir())
	if err != nil {
		t.Fatal(err)
	}

	go func() { _, _ = engine.reconnect(t.Context()) }()
	<-held
	time.AfterFunc(50*time.Millisecond, func() { close(release) }) // in either order, the answer is the same
	return engine
}

func TestHostTakesNoAnswerThatIsOlderThanTheQuestion(t *testing.T) {
	engine := behindADial(t, "/info", func(w http.ResponseWriter, number int32) {
		_, _ = fmt.Fprintf(w, `{"ServerVersion": "%d"}`, number)
	})

	if health := engine.Health(t.Context()); health.Host.DockerVersion != "2" {
		t.Errorf("Health() = %+v, want the second answer", health)
	}
}

func TestACallTakesNoRefusalThatIsOlderThanItself(t *testing.T) {
	engine := behindADial(t, "/_ping", func(w http.ResponseWriter, number int32) {
		if number == 1 {
			w.Header().Set("Api-Version", "1.40")
		}
	})

	if _, err := engine.List(t.Context()); err != nil {
		t.Errorf("List() = %v, though Docker has been upgraded", err)
	}
}
