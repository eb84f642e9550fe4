package docker

import (
	"errors"
	"fmt"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
)

const selinuxAdvice = "Docker labels containers for SELinux, whose usual policy lets none run sandbox-agent or reach its socket; " +
	`set "selinux-enabled": false in /etc/docker/daemon.json and restart Docker, or allow what ` + "`ausearch -m avc` shows"

// agentAdvice says what to look at when an agent does not come up. Its own words are lost with its container.
func (h host) agentAdvice(runtime string) string {
	if h.selinux {
		return selinuxAdvice
	}
	if containers.IsGVisor(runtime) {
		return "check the runtime: " + h.runtimeAdvice(runtime)
	}
	return "check that the state directory allows execution and that Docker can read it"
}

// explainDenial adds to Docker's refusal to start a container, which says of a denial only "permission denied".
func (h host) explainDenial(err error) error {
	if !h.selinux || !errors.Is(err, containers.ErrRefused) || errors.Is(err, containers.ErrDiskFull) {
		return err
	}
	return fmt.Errorf("%w: %w", containers.ErrRefused, api.Errorf(api.CodeOf(err), "%s. %s", containers.Reason(err), selinuxAdvice))
}
