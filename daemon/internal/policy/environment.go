package policy

import (
	"maps"
	"math"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
)

// Environment builds a command's whole environment. Later sources win: our
// defaults, the image, what must match the sandbox, the profile, the sandbox's
// env, the command's. Nothing comes from the daemon's own environment.
func (p *Plan) Environment(image containers.Image, command map[string]string, tty bool) []string {
	return p.EnvironmentOf(p.User(), image, command, tty)
}

// EnvironmentOf is Environment for a command that runs as any user.
func (p *Plan) EnvironmentOf(user link.User, image containers.Image, command map[string]string, tty bool) []string {
	// Libraries count the host's cores, and would start a thread for each.
	threads := strconv.Itoa(min(int(math.Ceil(p.Limits.CPUs)), runtime.NumCPU()))
	env := map[string]string{
		"PATH":             "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
		"LANG":             "C.UTF-8",
		"PYTHONUNBUFFERED": "1",
		"OMP_NUM_THREADS":  threads, "OPENBLAS_NUM_THREADS": threads, "MKL_NUM_THREADS": threads,
		"NUMEXPR_NUM_THREADS": threads, "RAYON_NUM_THREADS": threads, "GOMAXPROCS": threads, "PYTHON_CPU_COUNT": threads,
	}
	if tty {
		env["TERM"] = "xterm-256color"
	} else if p.Root {
		env["DEBIAN_FRONTEND"] = "noninteractive" // nobody is there to answer a package's questions
	}
	if !p.Debug {
		// The sanitizers' leak check needs ptrace, and without it fails every program at its exit.
		// AddressSanitizer reads this variable too, so a caller's own ASAN_OPTIONS does not undo it.
		env["LSAN_OPTIONS"] = "detect_leaks=0"
	}
	for _, variable := range image.Env {
		if name, value, found := strings.Cut(variable, "="); found {
			env[name] = value
		}
	}
	env["HOME"], env["USER"], env["LOGNAME"] = user.Home, user.Name, user.Name
	// pip and npm install commands in the first of these, and Go in the last.
	env["PATH"] = path.Join(user.Home, ".local/bin") + ":" + env["PATH"] + ":" + path.Join(user.Home, "go/bin")
	if p.Reach.Mode != api.NetworkNone {
		for name, value := range map[string]string{
			"http_proxy": "http://" + link.ProxyAddress, "https_proxy": "http://" + link.ProxyAddress,
			"no_proxy": "localhost,127.0.0.1,::1,0.0.0.0,sandbox,sandbox.localdomain",
		} {
			env[name], env[strings.ToUpper(name)] = value, value
		}
	}
	if p.Reach.Inspects() {
		file := p.Profile.TrustFile()
		for _, name := range TrustVariables() {
			env[name] = file
		}
		if p.Root {
			env["APT_CONFIG"] = file + AptSuffix
		}
	}
	for _, source := range []map[string]string{p.Profile.Env, p.Env, command} {
		maps.Copy(env, source)
	}
	variables := make([]string, 0, len(env))
	for name, value := range env {
		variables = append(variables, name+"="+value)
	}
	slices.Sort(variables)
	return variables
}
