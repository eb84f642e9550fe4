package rig

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// NoPool is the configuration of a daemon that is given none. Give the profiles
// of other configurations `pool: 0` too, unless the pool matters: it costs time.
const NoPool = "profiles: {default: {pool: 0, images: [sandboxd/toolchains, sandboxd/data]}}"

// Options describe a daemon. All are optional.
type Options struct {
	Config     string // YAML
	DockerHost string
	StateDir   string
	Env        []string
	// Listen adds listen and keys to each configuration. Remote also makes the daemon's own Caller the admin key.
	Listen, Remote bool
}

// Daemon is a sandboxd process with a socket and state of its own. As a Caller it is the test's user.
type Daemon struct {
	*Caller
	Options
	ConfigPath string
	Instance   string
	// Listener is nil unless the daemon has one.
	Listener *Listener

	logPath string
	process *exec.Cmd
	exited  chan struct{}
}

// Start starts a daemon and waits until it serves. When the test ends, the
// daemon is stopped, and a container that it leaves fails the test.
func Start(t testing.TB, options Options) *Daemon {
	t.Helper()
	SkipUnlessItApplies(t)
	dir := Dir(t)
	options.StateDir = cmp.Or(options.StateDir, filepath.Join(dir, "state"))
	d := &Daemon{
		Caller: newCaller(t, filepath.Join(dir, "sock")), Options: options,
		ConfigPath: filepath.Join(dir, "config.yaml"), logPath: filepath.Join(dir, "log"),
	}
	remote := options.Remote || OverTLS()
	if options.Listen || remote {
		d.Listener = NewListener(t, dir)
	}
	if remote {
		d.Caller = d.WithKey("admin")
	}
	d.Configure(cmp.Or(options.Config, NoPool))
	t.Cleanup(d.finish)
	d.Launch()
	return d
}

func dieWithUs(command *exec.Cmd) {
	if command.SysProcAttr == nil {
		command.SysProcAttr = new(syscall.SysProcAttr)
	}
	command.SysProcAttr.Pdeathsig = syscall.SIGKILL
}

// Command returns sandboxd with this daemon's flags and environment, then args.
func (d *Daemon) Command(args ...string) *exec.Cmd {
	command := exec.Command(Program("sandboxd"), append([]string{"--config", d.ConfigPath, "--socket", d.SocketPath, "--state-dir", d.StateDir}, args...)...)
	if command.Env = append(os.Environ(), d.Env...); d.DockerHost != "" {
		command.Env = append(command.Env, "DOCKER_HOST="+d.DockerHost)
	}
	dieWithUs(command)
	return command
}

// Launch starts the daemon again after Stop or Kill, and waits until it serves.
func (d *Daemon) Launch() {
	d.t.Helper()
	log, err := os.OpenFile(d.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	Check(d.t, err)
	defer log.Close()
	process, exited := d.Command(), make(chan struct{})
	process.Stdout, process.Stderr = log, log
	Check(d.t, process.Start())
	d.process, d.exited = process, exited
	go func() {
		defer close(exited)
		_ = process.Wait()
	}()
	d.Close()
	Eventually(d.t, "the daemon serves", func() bool {
		if !d.running() {
			d.t.Fatalf("the daemon exited: %s", process.ProcessState)
		}
		ctx, cancel := context.WithTimeout(context.Background(), Patience)
		defer cancel()
		info, err := d.Info(ctx)
		d.Instance = cmp.Or(info.Instance, d.Instance)
		return err == nil
	})
}

func (d *Daemon) running() bool {
	select {
	case <-d.exited:
		return false
	default:
		return d.process != nil
	}
}

// Pid is the process id of the daemon that was last launched.
func (d *Daemon) Pid() int { return d.process.Process.Pid }

func (d *Daemon) end(signal syscall.Signal) {
	d.t.Helper()
	_ = d.process.Process.Signal(signal)
	select {
	case <-d.exited:
	case <-time.After(Patience):
		_ = d.process.Process.Signal(syscall.SIGQUIT)
		<-d.exited
		d.t.Errorf("the daemon did not exit after %s", signal)
	}
	d.Close()
}

// Kill sends SIGKILL and waits.
func (d *Daemon) Kill() { d.end(syscall.SIGKILL) }

// Stop sends SIGTERM, and fails the test unless the daemon exits with 0.
func (d *Daemon) Stop() {
	d.t.Helper()
	if d.end(syscall.SIGTERM); !d.process.ProcessState.Success() {
		d.t.Errorf("the daemon stopped with %s", d.process.ProcessState)
	}
}

// Configure replaces the configuration's file.
func (d *Daemon) Configure(config string) {
	d.t.Helper()
	config = withCluster(WithRuntime(config))
	if d.Listener != nil {
		config = inBlocks(config) + d.Listener.config()
	}
	Check(d.t, os.WriteFile(d.ConfigPath, []byte(config), 0o644))
}

// Reload replaces the configuration, and says whether the daemon took it.
func (d *Daemon) Reload(config string) bool {
	d.t.Helper()
	d.Configure(config)
	seen := len(d.Log())
	Check(d.t, d.process.Process.Signal(syscall.SIGHUP))
	var taken bool
	Eventually(d.t, "the daemon has read its configuration", func() bool {
		news := d.Log()[seen:]
		taken = strings.Contains(news, "configuration reloaded")
		return taken || strings.Contains(news, "reload refused")
	})
	return taken
}

// Log returns all that the daemon has logged, over all of its launches.
func (d *Daemon) Log() string {
	log, _ := os.ReadFile(d.logPath)
	return string(log)
}

// Containers asks the real engine for the full ids of this daemon's containers, in any
// state. It leaves out the witness, which comes and goes as sandboxes start under gVisor.
func (d *Daemon) Containers() []string {
	d.t.Helper()
	return d.containers(false)
}

func (d *Daemon) containers(withWitness bool) (ids []string) {
	d.t.Helper()
	if Kube() {
		// Those that look at an image come and go too.
		return slices.DeleteFunc(Pods(d.t, Namespace, d.Instance), func(name string) bool { return !withWitness && strings.Contains(name, "-look-") })
	}
	listing := Docker(d.t, "ps", "--all", "--no-trunc", "--format", "{{.ID}} {{.Names}}", "--filter", "label=sandboxd.instance="+d.Instance)
	for line := range strings.Lines(listing) {
		if withWitness || !strings.Contains(line, "-witness-") {
			ids = append(ids, strings.Fields(line)[0])
		}
	}
	return ids
}

// Layers asks the real engine for the images that this daemon has made, the newest first.
func (d *Daemon) Layers() []string {
	d.t.Helper()
	return strings.Fields(Docker(d.t, "images", "--all", "--quiet", "--no-trunc", "--filter", "label=sandboxd.made-by="+d.Instance))
}

// AwaitNoContainers waits until the engine has none of this daemon's.
func (d *Daemon) AwaitNoContainers() {
	d.t.Helper()
	Eventually(d.t, "no container is left", func() bool { return len(d.Containers()) == 0 })
}

// AwaitNoWitness is for before an outage of Docker's, during which the daemon could not wait for that container's removal.
func (d *Daemon) AwaitNoWitness() {
	d.t.Helper()
	Eventually(d.t, "the witness is gone", func() bool { return len(d.containers(true)) == len(d.Containers()) })
}

// Memory returns a size from the daemon's /proc status, in bytes: VmRSS is now, and VmHWM the peak.
func (d *Daemon) Memory(field string) int64 {
	d.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", d.Pid()))
	Check(d.t, err)
	_, rest, _ := strings.Cut(string(status), field+":")
	var kibibytes int64
	_, err = fmt.Sscan(rest, &kibibytes)
	Check(d.t, err)
	return kibibytes << 10
}

// WantSmall fails the test if the daemon has ever used 100 MiB.
func (d *Daemon) WantSmall() {
	d.t.Helper()
	if peak := d.Memory("VmHWM"); peak >= 100<<20 {
		d.t.Errorf("the daemon's peak memory = %d MiB, want under 100", peak>>20)
	}
}

func (d *Daemon) madeLayers() bool {
	return strings.Contains(d.Log(), "template saved") || d.t.Failed()
}

func (d *Daemon) finish() {
	stopped := d.running()
	if stopped {
		d.Stop()
	}
	if left := d.containers(true); len(left) > 0 {
		if stopped {
			d.t.Errorf("containers left after the daemon stopped: %v", left)
		}
		remove := ByEngine([]string{"docker", "rm", "--force"}, []string{"kubectl", "delete", "pods", "--wait=false", "--namespace", Namespace})
		_ = exec.Command(remove[0], append(remove[1:], left...)...).Run()
	}
	for try := 0; try < 10 && d.madeLayers(); try++ { // those of one second come in any order
		layers := d.Layers()
		if len(layers) == 0 {
			break
		}
		_ = exec.Command("docker", append([]string{"rmi", "--no-prune"}, layers...)...).Run()
	}
	if d.Listener != nil && slices.ContainsFunc(d.Listener.Keys, func(name string) bool { return strings.Contains(d.Log(), KeyOf(name)) }) {
		d.t.Error("the daemon's log holds a key")
	}
	if log := d.Log(); d.t.Failed() {
		d.t.Logf("the daemon's log ends:\n%s", log[max(len(log)-3000, 0):])
	}
}
