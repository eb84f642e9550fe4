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

func TestHostTakesNoAnswerThatIsOlderThanTheQuestion(t *testing.T) {
	var asked atomic.Int32
	held, release := make(chan struct{}), make(chan struct{})
	docker := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("Api-Version", oldestAPI); !strings.HasSuffix(r.URL.Path, "/info") {
			return
		}
		number := asked.Add(1)
		if number == 1 {
			close(held)
			<-release
		}
		_, _ = fmt.Fprintf(w, `{"ServerVersion": "%d"}`, number)
	}))
	defer docker.Close()
	t.Setenv("DOCKER_HOST", "tcp://"+docker.Listener.Addr().String())
	t.Setenv("DOCKER_CERT_PATH", "")
	engine, err := New("test", t.TempDir())
	if err != nil {
		t.Fatal(err)
	}

	go func() { _, _ = engine.reconnect(t.Context()) }()
	<-held
	time.AfterFunc(50*time.Millisecond, func() { close(release) }) // in either order, the answer is the same
	if health := engine.Health(t.Context()); health.Host.DockerVersion != "2" {
		t.Errorf("Health() = %+v, want the second answer", health)
	}
}
