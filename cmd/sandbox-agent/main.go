// Command sandbox-agent is PID 1 of every sandbox. The daemon mounts and starts it.
package main

import (
	"fmt"
	"os"

	"github.com/sandboxd/sandboxd/containers/agent"
)

func main() {
	if err := agent.Run(); err != nil {
		fmt.Fprintln(os.Stderr, "sandbox-agent:", err)
		os.Exit(1)
	}
}
