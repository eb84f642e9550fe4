//go:build integration

package network_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestAKeyFromNewKeyWorksAfterAReload(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Listen: true})
	printed := rig.Output(t, d.Command("new-key", "1.10"))
	key, _, _ := strings.Cut(printed, "\n")
	_, lines, _ := strings.Cut(printed, "keys:\n")
	ctl := func(args ...string) string {
		command := d.Ctl(append([]string{"--url", d.Listener.URL, "--ca-file", d.Listener.CAFile}, args...)...)
		command.Env = append(command.Env, "SANDBOXD_KEY="+key)
		out, _ := command.CombinedOutput()
		return string(out)
	}
	rig.WantText(t, ctl("doctor"), "unauthenticated", "SANDBOXD_KEY")

	config, err := os.ReadFile(d.ConfigPath)
	rig.Check(t, err)
	rig.Check(t, os.WriteFile(d.ConfigPath, append(config, lines...), 0o644))
	rig.Check(t, syscall.Kill(d.Pid(), syscall.SIGHUP))
	rig.Eventually(t, "the key is read", func() bool { return strings.Contains(d.Log(), "configuration reloaded") })

	rig.WantText(t, ctl("create"), "sb-")
	rig.WantText(t, ctl("ls"), "key:1.10")
	rig.WantText(t, ctl("metrics"), `sandboxd_network_connections{state="admitted"}`, `sandboxd_refusals_total{code="unauthenticated"} 1`)
	rig.WantText(t, ctl("drain"), "forbidden")
	rig.WantText(t, d.Log(), "caller_key=1.10")
	if strings.Contains(d.Log(), key) {
		t.Error("the log holds the key")
	}
}

func TestAReloadChangesTheCertificateAndEndsOnlyARemovedKeysStreams(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Listen: true})
	ann, bob := d.WithKey("ann"), d.WithKey("bob")
	anns, err := ann.CreateTethered(t.Context(), api.Spec{})
	rig.Check(t, err)
	defer anns.Close()
	bobs, err := bob.CreateTethered(t.Context(), api.Spec{})
	rig.Check(t, err)
	defer bobs.Close()
	box := ann.Box(api.Spec{})
	_, err = ann.StartProcess(t.Context(), box.ID, api.ProcessSpec{Command: api.Command{Argv: []string{"python3", "-c", server}}})
	rig.Check(t, err)
	box.Out("until [ -e /tmp/listening ]; do sleep 0.02; done")
	port, err := ann.DialPort(t.Context(), box.ID, 8000)
	rig.Check(t, err)

	trustsTheOld := d.WithKey("bob")
	d.Listener.Renew(t)
	d.Listener.Keys = []string{"admin", "bob"}
	if !d.Reload(rig.NoPool) {
		t.Fatal("the reload was refused")
	}

	wantEnd(t, "a port", port)
	_, err = trustsTheOld.Info(t.Context())
	rig.WantText(t, fmt.Sprint(err), "certificate", "SANDBOXD_CA_FILE")
	_, err = d.WithKey("ann").Info(t.Context())
	rig.WantError(t, err, api.CodeUnauthenticated)
	admin := d.WithKey("admin")
	rig.Eventually(t, "ann's tether is cut", func() bool {
		sandbox, err := admin.Get(t.Context(), anns.ID)
		return err == nil && sandbox.EndReason == api.EndUntethered
	})
	_, err = d.WithKey("bob").Exec(t.Context(), bobs.ID, api.Command{Shell: "true"})
	rig.Check(t, err)

	rig.Check(t, os.WriteFile(d.Listener.CAFile+".key", []byte("half written"), 0o600))
	if d.Reload(rig.NoPool) {
		t.Error("a bad private key was taken")
	}
	_, err = d.WithKey("bob").Info(t.Context())
	rig.Check(t, err)
}

func TestTakingListenOutWarnsAndStillRemovesTheKeys(t *testing.T) {
	t.Parallel()
	rig.NeedSocket(t)
	d := rig.Start(t, rig.Options{Listen: true})
	ann := d.WithKey("ann")
	d.Listener = nil
	d.Reload(rig.NoPool)
	_, err := ann.Info(t.Context())
	rig.WantError(t, err, api.CodeUnauthenticated)
	rig.WantText(t, d.Log(), "takes a restart")
}

func TestPlainHTTPToTheTLSListenerIsToldSo(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Listen: true})
	reply, err := (&http.Client{Transport: new(http.Transport)}).Get("http://" + d.Listener.Address + "/v1/info")
	rig.Check(t, err)
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body)
	rig.WantText(t, string(text), "use https://")
}

func TestAListenerThatSystemdPassesIsServedOnlyWithListen(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Listen: true})
	d.Stop()
	listener, err := net.Listen("tcp", d.Listener.Address) // so the daemon could not bind it too
	rig.Check(t, err)
	defer listener.Close()
	file, err := listener.(*net.TCPListener).File()
	rig.Check(t, err)
	defer file.Close()
	activated := func() *exec.Cmd {
		daemon := exec.Command("sh", append([]string{"-c", `LISTEN_PID=$$ LISTEN_FDS=1 exec "$@"`, "sh"}, d.Command().Args...)...)
		daemon.ExtraFiles = []*os.File{file}
		return daemon
	}

	daemon := activated()
	rig.Background(t, daemon)
	_, err = d.WithKey("ann").Info(t.Context())
	rig.Check(t, err)
	rig.Check(t, daemon.Process.Signal(syscall.SIGTERM))
	rig.Check(t, daemon.Wait())

	rig.Check(t, os.WriteFile(d.ConfigPath, []byte(rig.NoPool), 0o644))
	out, _ := activated().CombinedOutput()
	rig.WantText(t, string(out), "the configuration has no listen")
}
