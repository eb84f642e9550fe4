//go:build integration

package policy_test

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
	"github.com/sandboxd/sandboxd/integration/rig/web"
)

var cloneTime = flag.Duration("clone-time", 0, "stretch the large git clone over this long, such as 70s")

const goClient = `package main

import ("fmt"; "io"; "net/http"; "os")

func main() {
	response, err := http.Get(os.Args[1])
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	io.Copy(os.Stdout, response.Body)
}
`

func TestOrdinaryClientsReachAnAllowedHostAndNoOther(t *testing.T) {
	t.Parallel()
	w := newWebWorld(t)
	w.mux.Handle("/repo/", web.Repository(t, "repo", strings.NewReader("ok"), 2))
	web.Registry(t, w.mux, "https://pkg.test", "demo", "pad", "module.exports = text => ' ' + text")
	shared := w.box(t, "sandboxd/toolchains", allowing("pkg.test"))
	w.put(t, shared, "get.go", goClient)
	shared.Out("go build -ldflags=-w -o get get.go")

	for _, program := range []struct {
		name, script string
		ignoresProxy bool
	}{
		{name: "curl", script: "curl -sS %s/ok"},
		{name: "Python", script: `python3 -c 'import urllib.request as u; print(u.urlopen("%s/ok").read().decode())'`},
		{name: "git", script: "cd $(mktemp -d) && git clone -q %s/repo && cat repo/data"},
		{name: "Go", script: "./get %s/ok"},
		{name: "Node", script: `node -e 'fetch("%s/ok").then(r => r.text()).then(console.log)'`, ignoresProxy: true},
	} {
		for scheme, port := range map[string]string{"http": "80", "https": "443"} {
			t.Run(program.name+" over "+scheme, func(t *testing.T) {
				box := shared.In(t)
				allowed := fmt.Sprintf(program.script, scheme+"://pkg.test")
				box.Want(allowed, "ok")
				result := box.Shell(fmt.Sprintf(program.script, scheme+"://other.test"))
				if program.ignoresProxy {
					port = "0" // it is the lookup that is refused
				} else {
					box.Want(direct+allowed, "ok")
				}
				w.wantDenied(t, result, "other.test:"+port, "allowlist")
			})
		}
	}
	t.Run("npm", func(t *testing.T) {
		shared.In(t).Want(`npm install --silent --no-audit --no-update-notifier --registry https://pkg.test @demo/pad && node -p '"[" + require("@demo/pad")("x")'`, "[ x")
		w.wantRequest(t, "GET pkg.test/@demo%2fpad")
	})
	if requests := strings.Join(w.site.Requests(), "\n"); strings.Contains(requests, "other.test") {
		t.Errorf("a refused request arrived:\n%s", requests)
	}
	want := decision{Host: "pkg.test", Port: 443, Address: w.site.Address.String()}
	if allowed := logged[decision](t, w.Caller, api.EventEgressAllowed, shared.ID); !slices.Contains(allowed, want) {
		t.Errorf("egress.allowed = %+v, want %+v among them", allowed, want)
	}
}

func TestPipInstallsAndThenALockShutsTheIndexOut(t *testing.T) {
	t.Parallel()
	w := newWebWorld(t)
	web.Index(t, w.mux, "https://files.pkg.test", "demo", "ANSWER = 42")
	box := w.box(t, "", api.Network{})
	rig.WantExit(t, box.Shell("curl -sS http://pkg.test/ok"), 6)

	opened := w.patch(t, box, allowing("pkg.test", "files.pkg.test"))
	box.Out("pip install --index-url https://pkg.test/simple demo")
	w.wantRequest(t, "GET files.pkg.test/files/demo-1.0-py3-none-any.whl")
	standIn := addressOf(box, "pkg.test")
	proxy := box.Out("echo $http_proxy")

	locked := w.patch(t, box, api.Network{Mode: api.NetworkNone, Locked: true})
	before := len(w.site.Requests())
	box.Want("python3 -c 'import demo; print(demo.ANSWER)'", "42")
	result := box.Shell("pip download --retries 0 --no-cache-dir --index-url https://pkg.test/simple demo")
	rig.WantExit(t, result, 1)
	w.wantDenied(t, result, "pkg.test:0", "allowlist")
	// What a program has remembered from before the lock is of no use either.
	w.wantDenied(t, box.Shell("curl -sS --resolve pkg.test:80:"+standIn+" http://pkg.test/ok"), "pkg.test:80", "allowlist")
	w.wantDenied(t, box.Shell("curl -sS --proxy "+proxy+" https://pkg.test/ok"), "pkg.test:443", "allowlist")
	if late := w.site.Requests()[before:]; len(late) > 0 {
		t.Errorf("after the lock the server saw %q", late)
	}
	_, err := w.Patch(t.Context(), box.ID, api.Patch{Network: new(allowing("pkg.test"))})
	rig.WantError(t, err, api.CodeConflict, "locked")

	var hashes []string
	for _, attestation := range logged[api.Attestation](t, w.Caller, api.EventSandboxAttestation, box.ID) {
		hashes = append(hashes, attestation.PolicyHash)
	}
	if !slices.Equal(hashes, []string{box.PolicyHash, opened.PolicyHash, locked.PolicyHash}) || opened.PolicyHash == box.PolicyHash || locked.PolicyHash != box.PolicyHash {
		t.Errorf("attested hashes = %q, want one for each network, and the same for the two without any", hashes)
	}
}

// paced spreads a reply of about size bytes over cloneTime.
type paced struct {
	http.ResponseWriter
	began      time.Time
	sent, size int64
}

func (p *paced) Write(data []byte) (int, error) {
	p.sent += int64(len(data))
	time.Sleep(time.Until(p.began.Add(time.Duration(float64(*cloneTime) * float64(p.sent) / float64(p.size)))))
	return p.ResponseWriter.Write(data)
}

// That no deadline cuts a long transfer is shown in the egress package, on a simulated clock.
func TestLargeTransfersArriveWhole(t *testing.T) {
	t.Parallel()
	const size = 200 << 20
	w, digest := newWebWorld(t), sha256.New()
	repository := web.Repository(t, "large", io.TeeReader(rand.NewChaCha8([32]byte{}), digest), size)
	w.mux.HandleFunc("/large/", func(reply http.ResponseWriter, r *http.Request) {
		repository.ServeHTTP(&paced{ResponseWriter: reply, began: time.Now(), size: size}, r)
	})
	box := w.box(t, "", allowing("pkg.test"))

	const sum = `python3 -c 'import hashlib, sys; print(hashlib.file_digest(sys.stdin.buffer, "sha256").hexdigest())'`
	box.Want("git clone -q https://pkg.test/large && "+sum+" <large/data", fmt.Sprintf("%x", digest.Sum(nil)))

	w.mux.HandleFunc("/sum/", func(reply http.ResponseWriter, r *http.Request) {
		digest := sha256.New()
		_, _ = io.Copy(digest, r.Body)
		fmt.Fprintf(reply, "%x", digest.Sum(nil))
	})
	want := box.Out("truncate -s 50M large/data && " + sum + " <large/data")
	for way, start := range ways {
		path := "/sum/" + way + "/@a%2fb|c?d=%2F;e"
		box.Want(start+"curl -sS -X POST -T large/data 'http://pkg.test"+path+"'", want)
		w.wantRequest(t, "POST pkg.test"+path)
	}
	w.WantSmall()
}
