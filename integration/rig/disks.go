package rig

import (
	"fmt"

	"github.com/sandboxd/sandboxd/api"
)

// DiskQuota is the strongest that the daemon's host has.
func (c *Caller) DiskQuota() api.DiskQuota {
	c.t.Helper()
	info, err := c.Info(c.t.Context())
	Check(c.t, err)
	return info.Host.DiskQuota
}

// WaysToFillADisk are scripts that each try to take that many bytes, in a way of their own, and fail if they cannot.
// The files that have no name are then held for good.
func WaysToFillADisk(bytes int64) map[string]string {
	python := func(code string) string {
		return fmt.Sprintf("python3 - <<'END'\nimport ctypes, os, time\nsize, piece = %d, 1 << 20\n%s\nEND", bytes, code)
	}
	const unnamed = "fd = os.open('a', os.O_RDWR | os.O_CREAT); os.unlink('a')\n"
	return map[string]string{
		"one file":  fmt.Sprintf("head -c %d /dev/zero >big", bytes),
		"fallocate": python("os.posix_fallocate(os.open('a', os.O_RDWR | os.O_CREAT), 0, size)"),
		"a sparse file that is filled in": python(`fd = os.open('a', os.O_RDWR | os.O_CREAT); os.ftruncate(fd, 1 << 40)
for i in range(size // piece): os.pwrite(fd, b'x' * piece, i << 30)`),
		"a deleted file that is open": python(unnamed + "for _ in range(size // piece): os.write(fd, b'x' * piece)\ntime.sleep(1000)"),
		"deleted files that are only mapped": python(`libc = ctypes.CDLL(None)
for _ in range(size // piece):
    ` + unnamed + `    os.write(fd, b'x' * piece); libc.mmap(None, 4096, 1, 1, fd, 0); os.close(fd)
time.sleep(1000)`),
		"empty files": python("for i in range(size // 16): os.close(os.open(str(i).ljust(200, 'x'), os.O_CREAT))"),
	}
}
