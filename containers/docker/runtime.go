package docker

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
)

// gvisorArguments are those that sandboxd needs: a way to the link's socket, no network but loopback, and a disk that the host sees.
var gvisorArguments = []string{"--host-uds=open", "--network=none", "--overlay2=none"}

// harmfulArguments are gVisor's switches that must stay off, each with the reason.
var harmfulArguments = map[string]string{
	"TESTONLY-unsafe-nonroot": "skips gVisor's own confinement",
	"profile":                 "loosens gVisor's syscall filter",
	"fsgofer-host-uds":        "lets a sandbox make sockets on the host",
	"host-fifo":               "lets a sandbox open the host's pipes",
	"nvproxy":                 "adds devices",
	"tpuproxy":                "adds devices",
	"debug":                   "logs commands",
	"strace":                  "logs what programs read and write",
	"oci-seccomp":             "gives errors on which glibc starts no thread",
}

// readSwitches takes --name=value, --name value and a bare --name. The last of a name counts.
func readSwitches(arguments []string) map[string]string {
	switches := map[string]string{}
	for i, argument := range arguments {
		if !strings.HasPrefix(argument, "-") {
			continue
		}
		name, value, joined := strings.Cut(strings.TrimLeft(argument, "-"), "=")
		if !joined {
			value = "true"
			takesValue := slices.Contains([]string{"host-uds", "host-fifo", "network", "overlay2"}, name)
			if takesValue && i+1 < len(arguments) {
				value = arguments[i+1]
			}
		}
		switches[name] = value
	}
	return switches
}

// wrongArguments says what is missing from gVisor's arguments, or must not be there. It leaves out
// the overlay, whose default differs between releases, and which shows in a sandbox's mounts.
func wrongArguments(arguments []string) (wrong []string) {
	switches := readSwitches(arguments)
	if switches["host-uds"] != "open" {
		wrong = append(wrong, "--host-uds=open is missing")
	}
	if switches["network"] != "none" {
		wrong = append(wrong, "--network=none is missing")
	}
	for _, name := range slices.Sorted(maps.Keys(harmfulArguments)) {
		if !slices.Contains([]string{"", "false", "none"}, switches[name]) {
			wrong = append(wrong, "--"+name+" "+harmfulArguments[name])
		}
	}
	return wrong
}

// runtimeAdvice gives the lines for daemon.json.
func (h host) runtimeAdvice(name string) string {
	if !containers.IsGVisor(name) {
		return `add it to "runtimes" in /etc/docker/daemon.json, and run systemctl reload docker`
	}
	program := h.runtimes[name].Path
	if path.Base(program) != "runsc" {
		program = "/usr/bin/runsc"
	}
	return fmt.Sprintf(`install runsc, put "runtimes": {%q: {"path": %q, "runtimeArgs": ["%s"]}} in /etc/docker/daemon.json, and run systemctl reload docker`,
		name, program, strings.Join(gvisorArguments, `", "`))
}

// runtimeFault says why no sandbox can start under a runtime, as far as Docker's own account shows, or is empty.
func (h host) runtimeFault(name string) string {
	if name == "" {
		return ""
	}
	runtime, found := h.runtimes[name]
	if !found {
		return fmt.Sprintf("Docker has no runtime %q", name)
	}
	// A script or a shim may add arguments of its own. Attestation sees those that are in force.
	direct := path.Base(runtime.Path) == "runsc"
	if wrong := wrongArguments(runtime.Args); containers.IsGVisor(name) && direct && wrong != nil {
		return fmt.Sprintf("Docker's runtime %q has the wrong arguments: %s", name, containers.List(wrong))
	}
	return ""
}

// CheckRuntime is part of [containers.Runtimes].
func (e *Engine) CheckRuntime(ctx context.Context, name string) api.HealthCheck {
	docker, err := e.connect(ctx)
	if err != nil {
		return api.HealthCheck{Status: api.HealthFailed, Detail: containers.Reason(err), Fix: "check that Docker is healthy"}
	}
	h := docker.host
	if fault := h.runtimeFault(name); fault != "" {
		return api.HealthCheck{Status: api.HealthFailed, Detail: fault, Fix: h.runtimeAdvice(name)}
	}
	runtime := h.runtimes[name]
	detail := strings.TrimSpace(runtime.Path + runtime.Type + " " + strings.Join(runtime.Args, " "))
	if containers.IsGVisor(name) && readSwitches(runtime.Args)["overlay2"] != "none" {
		detail += ": without --overlay2=none, most releases cannot give a sandbox a disk"
		return api.HealthCheck{Status: api.HealthWarning, Detail: detail, Fix: h.runtimeAdvice(name)}
	}
	return api.HealthCheck{Status: api.HealthOK, Detail: detail}
}
