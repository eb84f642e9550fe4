//go:build integration && heavy

package network_test

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
	"golang.org/x/sys/unix"
)

// deafen has a socket drop all that comes to it, as a host that has lost its power does.
func deafen(t *testing.T, conn net.Conn) {
	raw, err := conn.(*tls.Conn).NetConn().(*net.TCPConn).SyscallConn()
	rig.Check(t, err)
	dropAll := unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}
	rig.Check(t, raw.Control(func(fd uintptr) {
		rig.Check(t, unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_KEEPALIVE, 0))
		rig.Check(t, unix.SetsockoptSockFprog(int(fd), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: 1, Filter: &dropAll}))
	}))
}

func TestHeavyATetherEndsWithASilentPeerAndNotWithAQuietOne(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Listen: true})
	tether := func(name string) net.Conn {
		conn, err := d.Listener.Dial(t.Context())
		rig.Check(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		body := fmt.Sprintf(`{"name": %q}`, name)
		_, err = fmt.Fprintf(conn, "POST /v1/sandboxes?tether=true HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s",
			rig.KeyOf("ann"), len(body), body)
		rig.Check(t, err)
		return conn
	}
	awaitReply := func(conn net.Conn) net.Conn {
		_, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // It is the tether.
		rig.Check(t, err)
		return conn
	}
	awaitReply(tether("quiet"))
	deafen(t, awaitReply(tether("silent-after-the-reply")))
	deafen(t, tether("silent-before-the-reply"))
	unchecked, err := d.Listener.Dial(t.Context())
	rig.Check(t, err)

	wantEnd(t, "a connection with no key", unchecked)
	ann := d.WithKey("ann")
	for _, name := range []string{"silent-after-the-reply", "silent-before-the-reply"} {
		rig.Eventually(t, name+" has ended", func() bool {
			sandbox, err := ann.Get(t.Context(), name)
			return err == nil && sandbox.EndReason == api.EndUntethered
		})
	}
	_, err = ann.Exec(t.Context(), "quiet", api.Command{Shell: "true"})
	rig.Check(t, err)
}

// viteProject returns testdata/vite with its packages, as tar.
func viteProject(t *testing.T) []byte {
	dir := rig.Dir(t)
	rig.Check(t, os.CopyFS(dir, os.DirFS("testdata/vite")))
	install := exec.Command("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline")
	install.Dir = dir
	rig.Output(t, install)
	archive, err := exec.Command("tar", "-C", dir, "-c", ".").Output()
	rig.Check(t, err)
	return archive
}

// browse opens a URL in a browser that can reach only the listener, and trusts only its certificate.
func browse(t *testing.T, listener *rig.Listener, url string) {
	host, _, _ := strings.Cut(listener.Address, ":")
	pin := sha256.Sum256(listener.Certificate.RawSubjectPublicKeyInfo)
	rig.Background(t, exec.Command("chromium", "--headless", "--no-sandbox", "--disable-gpu", "--no-proxy-server", "--disable-background-networking",
		"--user-data-dir="+rig.Dir(t), "--remote-debugging-port=0", // which keeps it open
		"--host-resolver-rules=MAP *."+rig.PreviewDomain+" "+host+", MAP * ~NOTFOUND",
		"--ignore-certificate-errors-spki-list="+base64.StdEncoding.EncodeToString(pin[:]), url))
}

func TestHeavyViteUpdatesAndReloadsAPageInABrowser(t *testing.T) {
	t.Parallel()
	rig.NeedTool(t, "chromium", "npm")
	d := rig.Start(t, rig.Options{Remote: true})
	box := d.Box(api.Spec{Image: "sandboxd/toolchains"})
	_, err := d.WriteArchive(t.Context(), box.ID, ".", bytes.NewReader(viteProject(t)))
	rig.Check(t, err)
	_, err = d.StartProcess(t.Context(), box.ID, api.ProcessSpec{Command: api.Command{Shell: "touch /tmp/shown; node_modules/.bin/vite >/tmp/log 2>&1"}})
	rig.Check(t, err)
	rig.Eventually(t, "Vite listens", func() bool { return strings.Contains(box.Shell("cat /tmp/log").Stdout, "5173") })
	preview, err := d.CreatePreview(t.Context(), box.ID, api.PreviewSpec{Port: 5173})
	rig.Check(t, err)
	await := func(pattern string) (match []string) {
		rig.Eventually(t, "the browser reports "+pattern, func() bool {
			match = regexp.MustCompile(pattern).FindStringSubmatch(box.Out("cat /tmp/shown"))
			return match != nil
		})
		return match
	}

	browse(t, d.Listener, preview.URL)

	first := await(`text=first&load=(.*)`)[1]
	await("connected")
	box.Out("sed -i s/first/second/ message.js")
	if second := await(`text=second&load=(.*)`)[1]; second != first {
		t.Error("the page was loaded again, and not updated in place")
	}
	box.Out(`sed -i 's/show(message)/show("third")/' main.js`)
	if third := await(`text=third&load=(.*)`)[1]; third == first {
		t.Error("the page was not loaded again")
	}
}
