package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
)

// fakeDaemon serves at name, in a new working directory that keeps the socket's path short.
func fakeDaemon(t *testing.T, name string, handle http.HandlerFunc) *client.Client {
	t.Chdir(t.TempDir())
	if err := os.Mkdir("sandboxd", 0o700); err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("unix", name)
	if err != nil {
		t.Fatal(err)
	}
	server := &http.Server{Handler: handle}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() {
		_ = server.Close()
		// If Serve has yet to begin, it would close this later, and remove the socket in the next test's directory.
		_ = listener.Close()
	})
	return client.New(name)
}

func TestANamedSocketIsNeverPassedOverForAnother(t *testing.T) {
	const own = "sandboxd/sandboxd.sock"
	fakeDaemon(t, own, http.NotFound)
	t.Setenv("XDG_RUNTIME_DIR", ".")
	t.Setenv("SANDBOXD_SOCKET", "")
	if socket, err := client.New("").Socket(t.Context()); socket != own {
		t.Errorf("with none named, the socket is %q (%v), want the user's own", socket, err)
	}
	t.Setenv("SANDBOXD_SOCKET", "from-env")
	for given, want := range map[string]string{"": "from-env", "given": "given"} {
		_, err := client.New(given).Info(t.Context())
		failure, ok := errors.AsType[*client.UnreachableError](err)
		if !ok || failure.Socket != want || failure.Fix == "" || !errors.Is(err, client.ErrUnreachable) || !errors.Is(err, syscall.ENOENT) {
			t.Errorf("New(%q) failed with %v, want %s to be unreachable", given, err, want)
		}
	}
}

func TestAStreamEndsWithAResultOrAnError(t *testing.T) {
	const output = `{"stream":"stdout","base64":"/wA="}` + "\n" + `{"stream":"later","base64":"eA=="}` + "\n"
	for ending, check := range map[string]func(error) bool{
		`{"result":{"outcome":"exited"}}`: func(err error) bool { return err == nil },
		`{"error":{"code":"internal"}}`:   func(err error) bool { return api.CodeOf(err) == api.CodeInternal },
		`{"result":{"outc`:                func(err error) bool { return errors.Is(err, client.ErrInterrupted) },
		``:                                func(err error) bool { return errors.Is(err, client.ErrInterrupted) },
	} {
		c := fakeDaemon(t, "sock", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, output+ending) })
		var stdout strings.Builder
		if _, err := c.ExecStream(t.Context(), "box", api.Command{}, &stdout, io.Discard); !check(err) || stdout.String() != "\xff\x00" {
			t.Errorf("ending with %q gave %q and %v", ending, &stdout, err)
		}
	}
}

func TestAListingIsFollowedToItsEndForItsTenant(t *testing.T) {
	c := fakeDaemon(t, "sock", func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		next := map[string]string{"": "2"}[query.Get("cursor")]
		fmt.Fprintf(w, `{"sandboxes":[{"tenant":%q,"name":%q}],"next_cursor":%q}`, r.Header.Get(api.TenantHeader), query.Get("label"), next)
	})
	all, err := c.WithTenant("ada").List(t.Context(), client.ListOptions{Labels: []string{"a=b&c"}})
	if err != nil || len(all) != 2 || all[1].Tenant != "ada" || all[1].Name != "a=b&c" {
		t.Errorf("List() = %+v, %v", all, err)
	}
}

func TestATetherOutlivesItsContextAndEndsOnClose(t *testing.T) {
	hungUp := make(chan struct{})
	c := fakeDaemon(t, "sock", func(w http.ResponseWriter, r *http.Request) {
		if _, _ = io.Copy(io.Discard, r.Body); r.Method == http.MethodPost {
			fmt.Fprintln(w, `{"id":"sb-1"}`)
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
			close(hungUp)
		}
	})
	ctx, cancel := context.WithCancel(t.Context())
	tether, err := c.CreateTethered(ctx, api.Spec{})
	if cancel(); err != nil {
		t.Fatal(err)
	}
	_, _ = c.Info(t.Context()) // a round trip, for a cut to show
	select {
	case <-tether.Ended():
		t.Error("the tether ended with the context of its creation")
	default:
	}
	_ = tether.Close()
	<-hungUp
}

func TestEachTypeOfEventIsAskedForByItself(t *testing.T) {
	c := fakeDaemon(t, "sock", func(w http.ResponseWriter, r *http.Request) {
		for _, name := range r.URL.Query()["type"] {
			fmt.Fprintf(w, "{\"type\": %q}\n", name)
		}
	})
	for _, want := range [][]api.EventType{nil, {api.EventJobState, "a,b&c"}} {
		var asked []api.EventType
		for event, err := range c.Events(t.Context(), client.EventOptions{Types: want}) {
			if err != nil {
				t.Fatal(err)
			}
			asked = append(asked, event.Type)
		}
		if !slices.Equal(asked, want) {
			t.Errorf("the request asked for %q, want %q", asked, want)
		}
	}
}
