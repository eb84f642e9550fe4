//go:build integration

package service_test

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// notifications stands in for systemd's NOTIFY_SOCKET.
type notifications struct {
	t        *testing.T
	variable string
	mu       sync.Mutex
	text     string
}

func listenForNotifications(t *testing.T) *notifications {
	path := rig.Dir(t) + "/notify"
	conn, err := net.ListenPacket("unixgram", path)
	rig.Check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	n := &notifications{t: t, variable: "NOTIFY_SOCKET=" + path}
	go func() {
		for buffer := make([]byte, 4096); ; {
			size, _, err := conn.ReadFrom(buffer)
			if err != nil {
				return
			}
			n.mu.Lock()
			n.text += string(buffer[:size]) + "\n"
			n.mu.Unlock()
		}
	}()
	return n
}

func (n *notifications) has(text string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return strings.Contains(n.text, text)
}

func (n *notifications) await(text string) {
	n.t.Helper()
	rig.Eventually(n.t, "systemd is told "+text, func() bool { return n.has(text) })
}

// abandon makes a container as a kill between create and start leaves one.
func abandon(t *testing.T, d *rig.Daemon) {
	rig.Docker(t, "create", "--label", "sandboxd.instance="+d.Instance, "sandboxd/base", "true")
}

func TestReadinessComesOnlyAfterTheSweep(t *testing.T) {
	t.Parallel()
	proxy, told := rig.NewDockerProxy(t), listenForNotifications(t)
	d := rig.Start(t, rig.Options{DockerHost: proxy.Host})
	d.Kill()
	abandon(t, d)
	proxy.Use(func(w http.ResponseWriter, r *http.Request, engine http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/containers/json") {
			http.Error(w, "not now", http.StatusInternalServerError)
		} else {
			engine.ServeHTTP(w, r)
		}
	})
	d.Env = []string{told.variable, "WATCHDOG_USEC=2000000"}

	d.Launch()

	told.await("STATUS=Waiting for Docker")
	_, err := d.Create(t.Context(), api.Spec{})
	if rig.WantError(t, err, api.CodeEngineUnavailable); told.has("READY=1") {
		t.Fatal("ready before the sweep")
	}
	proxy.Use(nil)
	if told.await("READY=1"); len(d.Containers()) > 0 {
		t.Error("ready while a container is left")
	}

	told.await("WATCHDOG=1")
	d.Box(api.Spec{})
	d.Reload("retention: soon")
	told.await("STATUS=Sandboxes: 1 live, 0 being removed, 0 warm; reload refused: " + d.ConfigPath + ": " + lineWith(t, d, "soon"))
	d.Stop()
	told.await("STOPPING=1")
}

func TestALeftoverThatWillNotGoStopsNoWorkAndIsNamed(t *testing.T) {
	t.Parallel()
	proxy := rig.NewDockerProxy(t)
	d := rig.Start(t, rig.Options{DockerHost: proxy.Host})
	d.Kill()
	abandon(t, d)
	leftover := d.Containers()[0]
	proxy.Use(func(w http.ResponseWriter, r *http.Request, engine http.Handler) {
		if r.Method == http.MethodDelete && strings.HasSuffix(r.URL.Path, leftover) {
			http.Error(w, "device or resource busy", http.StatusInternalServerError)
		} else {
			engine.ServeHTTP(w, r)
		}
	})

	d.Launch()

	d.Box(api.Spec{}).Want("echo served", "served")
	_, health := d.Raw("GET", "/v1/health", "")
	rig.WantText(t, health, leftover[:12], "device or resource busy")
	proxy.Use(nil)
	rig.Eventually(t, "the removal is tried again", func() bool { return !slices.Contains(d.Containers(), leftover) })
}

func TestARefusedReloadShowsInDoctorAndTheMetrics(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	for _, step := range []struct{ config, doctor, metric string }{
		{"retention: soon", "not in force", "sandboxd_config_in_force 0"},
		{rig.NoPool, "is in force", "sandboxd_config_in_force 1"},
	} {
		d.Reload(step.config)
		doctor, _ := d.Ctl("doctor").CombinedOutput()
		rig.WantText(t, string(doctor), step.doctor)
		_, metrics := d.Raw("GET", "/metrics", "")
		rig.WantText(t, metrics, step.metric)
	}
}

func TestSweepRemovesWhatAKillLeftWhateverTheConfiguration(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	d.Box(api.Spec{})
	d.Kill()
	abandon(t, d)
	rig.Check(t, os.WriteFile(d.ConfigPath, []byte("{broken"), 0o644))

	rig.Output(t, d.Command("sweep"))

	if left := d.Containers(); len(left) > 0 {
		t.Errorf("containers left: %v", left)
	}
	if _, err := os.Stat(d.StateDir + "/mounts"); err == nil {
		t.Error("the mounts are left")
	}
}

func TestAPassedSocketOutlivesEachDaemonAndKeepsItsCallers(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	d.Stop()
	path := rig.Dir(t) + "/passed"
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	rig.Check(t, err)
	defer listener.Close()
	file, err := listener.File()
	rig.Check(t, err)
	defer file.Close()

	for range 2 {
		early, err := net.Dial("unix", path)
		rig.Check(t, err)
		defer early.Close()
		rig.Check(t, early.SetDeadline(time.Now().Add(rig.Patience)))
		_, err = early.Write([]byte("GET /v1/info HTTP/1.0\r\n\r\n"))
		rig.Check(t, err)

		// Only the new process knows the pid that LISTEN_PID must hold.
		daemon := exec.Command("sh", append([]string{"-c", `LISTEN_PID=$$ LISTEN_FDS=1 exec "$@"`, "sh"}, d.Command().Args...)...)
		daemon.ExtraFiles = []*os.File{file}
		rig.Background(t, daemon)

		status := make([]byte, len("HTTP/1.0 200"))
		if _, err := early.Read(status); err != nil || string(status) != "HTTP/1.0 200" {
			t.Fatalf("the caller that came before the daemon got %q, %v", status, err)
		}
		result, err := client.New(path).Run(t.Context(), api.Run{Command: api.Command{Shell: "exit 7"}})
		rig.Check(t, err)
		rig.WantExit(t, result, 7)
		if _, err := os.Stat(d.SocketPath); err == nil {
			t.Error("the daemon made a socket of its own too")
		}
		rig.Check(t, daemon.Process.Signal(syscall.SIGTERM))
		rig.Check(t, daemon.Wait())
	}
}
