package client_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/client"
)

// showKey answers with the Authorization that it was sent, as the version.
func showKey(w http.ResponseWriter, r *http.Request) {
	_, _ = fmt.Fprintf(w, `{"version": %q}`, r.Header.Get("Authorization"))
}

func TestAKeyGoesToAURLAndNeverToASocket(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(showKey))
	defer server.Close()
	t.Setenv("SANDBOXD_URL", server.URL+"/\r\n")
	t.Setenv("SANDBOXD_KEY", "secret\r\n")
	t.Setenv("SANDBOXD_SOCKET", "/no/such/socket")

	for want, c := range map[string]*client.Client{
		"Bearer secret": client.New(""), "Bearer own": client.NewWith(client.Options{Key: "own"}), "": fakeDaemon(t, "sock", showKey),
	} {
		if info, err := c.Info(t.Context()); info.Version != want || err != nil {
			t.Errorf("the daemon was sent %q (%v), want %q", info.Version, err, want)
		}
		if shown := fmt.Sprintf("%+v %#v", c, c); strings.Contains(shown, "secret") {
			t.Errorf("printing a client shows its key: %s", shown)
		}
	}
}

func TestAFaultInTheOptionsIsNamedAndQuotesNoSecret(t *testing.T) {
	const url = "https://127.0.0.1:1"
	for options, want := range map[client.Options]string{
		{URL: "secret"}:                        "https://HOST:PORT",
		{URL: "127.0.0.1:7443"}:                "https://HOST:PORT",
		{URL: "https://user:secret@127.0.0.1"}: "https://HOST:PORT",
		{URL: url + "/v1?key=secret"}:          "https://HOST:PORT",
		{URL: url, Key: "secret\nX: y"}:        "one word",
		{URL: url, CAFile: "/no/such/file"}:    "no such file",
		{URL: url, CAFile: "/dev/null"}:        "no PEM certificate",
		{URL: url, Socket: "sock"}:             "one of the two",
	} {
		_, err := client.NewWith(options).Info(t.Context())
		if !errors.Is(err, client.ErrUnreachable) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%+v gives %v, want %q", options, err, want)
		}
	}
}
