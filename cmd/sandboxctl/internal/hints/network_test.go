package hints

import (
	"bytes"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
)

func TestOnlyAFailureThatLooksLikeAMissingNetworkIsAdvised(t *testing.T) {
	const unresolved = "curl: (6) Could not resolve host: pkg.test"
	for _, c := range []struct {
		status          int
		command, output string
		want            bool
	}{
		{128, "git clone", "fatal: unable to access 'https://pkg.test/a/': Could not resolve host: pkg.test", true},
		{1, "python3 fetch.py", "urllib.error.URLError: <urlopen error [Errno -3] Temporary failure in name resolution>", true},
		{1, "python3 fetch.py", "OSError: [Errno 101] Network is unreachable", true},
		{1, "npm install", "getaddrinfo EAI_AGAIN pkg.test", true},
		{1, "go install", "dial tcp: lookup pkg.test on 127.0.0.1:53: read udp 127.0.0.1:56695->127.0.0.1:53", true},
		{124, "make", unresolved, true},
		{6, "curl -s pkg.test", "", true},
		{7, "/usr/bin/curl -s http://192.0.2.1/", "", true},
		{4, "wget -q https://name@pkg.test/a", "", true},

		{0, "curl pkg.test || true", unresolved, false},
		{1, "false", "", false},
		{1, "pytest", "FAILED test_network.py - ConnectionRefusedError: [Errno 111] Connection refused", false},
		{6, "make curling", "", false},
		{22, "curl -f http://pkg.test", "", false},
		{7, "curl http://localhost:8000 http://127.0.0.1 http://[::1]:80/ http://0.0.0.0 http://me@localhost", "Couldn't connect to server", false},
		{1, "make", unresolved + strings.Repeat("x", tailBytes), false},
	} {
		if got := wantedNetwork(c.status, c.command, []string{"", c.output}); got != c.want {
			t.Errorf("status %d of %q after %.80q: %t, want %t", c.status, c.command, c.output, got, c.want)
		}
	}
}

func TestTheAdviceOffersOnlyWhatTheProfilePermits(t *testing.T) {
	for ending, profile := range map[string]api.Profile{
		"permits none until an admin lists hosts under its network.allow; then run it again with --network allowlist": {},
		"permits one; run it again with --network open to reach the public internet":                                  {AllowOpen: true},
		"permits one; run it again with --network allowlist to reach a, b, c, d, e and 2 more":                        {Allow: strings.Fields("a b c d e f g")},
		"--network allowlist to reach a, or --network open to reach the public internet":                              {Allow: []string{"a"}, AllowOpen: true},
	} {
		if got := RunAgain.advice(profile); !strings.HasSuffix(got, ending) {
			t.Errorf("%+v gave %q, want it to end %q", profile, got, ending)
		}
	}
}

func TestWhatTheDaemonCannotConfirmIsNotClaimed(t *testing.T) {
	adviser := Adviser{Client: client.New(filepath.Join(t.TempDir(), "absent")), Way: RunAgain}
	if got := adviser.Advice(t.Context(), 6, "curl"); len(got) != 1 || !strings.HasSuffix(got[0], `if the profile "default" permits that`) {
		t.Errorf("with no word on the profile, the advice is %q", got)
	}
	adviser.SandboxID = "box"
	if got := adviser.Advice(t.Context(), 6, "curl"); len(got) != 0 {
		t.Errorf("with no word on the sandbox, the advice is %q", got)
	}
}

func TestAWatchedOutputPassesWholeAndOnlyItsEndIsKept(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	var tails Tails
	var passed, written bytes.Buffer
	watched := tails.Watch(&passed)
	for range 200 {
		piece := make([]byte, random.IntN(1<<random.IntN(19)))
		_, _ = source.Read(piece)
		written.Write(piece)
		if _, err := watched.Write(piece); err != nil {
			t.Fatal(err)
		}
		all := written.Bytes()
		kept := []byte(tails.Texts()[0])
		if len(kept) > 2*tailBytes || !bytes.HasSuffix(kept, all[max(len(all)-tailBytes, 0):]) {
			t.Fatalf("after %d bytes, the %d that are kept are too many, or not the end", len(all), len(kept))
		}
	}
	if !bytes.Equal(passed.Bytes(), written.Bytes()) {
		t.Error("the output was changed on its way")
	}
}
