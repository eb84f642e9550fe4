// Command sandbox-agent is PID 1 of every sandbox. The daemon mounts and starts it.
// It is also a root sandbox's sudo, and outside the sandboxes the meter of their disks.
package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/sandboxd/sandboxd/containers/agent"
	"github.com/sandboxd/sandboxd/containers/meter"
)

func main() {
	name := filepath.Base(os.Args[0])
	var err error
	switch {
	case name == "sudo":
		err = agent.Sudo(os.Args[1:])
	case len(os.Args) == 2 && os.Args[1] == "meter":
		err = meter.Run()
	case len(os.Args) > 1 && os.Args[1] == "pod":
		err = runInPod(os.Args[2:])
	default:
		err = run(agent.InDocker(), os.Args[1:])
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
}

func run(site agent.Site, args []string) error {
	if len(args) > 0 && args[0] == "gvisor" {
		return agent.RunInGVisor(site, args[1:])
	}
	return agent.Run(site)
}
