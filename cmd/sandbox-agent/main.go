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
	case len(os.Args) > 1 && os.Args[1] == "gvisor":
		err = agent.RunInGVisor(os.Args[2:])
	default:
		err = agent.Run()
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
}
