//go:build !amd64

package agent

import "golang.org/x/sys/unix"

const hasVfork = false

func vfork(*step) (pid, errno uintptr) { return 0, uintptr(unix.ENOSYS) }
