package agent

const hasVfork = true

// vfork has a new process take the steps from first on, in the agent's memory. The last must be
// the exec. It returns once the process has got that far or has ended, and other goroutines run meanwhile.
func vfork(first *step) (pid, errno uintptr)
