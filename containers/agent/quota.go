package agent

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/containers/link"
)

// quotaSlack is more than a filesystem rounds a quota by, and what a disk must have left not to count as full.
const quotaSlack = 1 << 20

// probeQuota says whether the root refuses more than mostBytes. It keeps a file with no name, for [agent.diskFull].
func (a *agent) probeQuota(mostBytes int64) (string, error) {
	probe, err := os.CreateTemp("/", ".sandboxd-")
	if err != nil {
		return "", err
	}
	if err := os.Remove(probe.Name()); err != nil {
		return "", err
	}
	a.quotaProbe.Store(probe)
	// XFS and ZFS show the quota as the filesystem's size. btrfs does not, and must be tried.
	var root unix.Statfs_t
	if unix.Statfs("/", &root) == nil && int64(root.Blocks)*root.Bsize <= mostBytes+quotaSlack {
		return link.QuotaHolds, nil
	}
	err = tryToTake(probe, mostBytes+quotaSlack)
	if errors.Is(err, unix.EDQUOT) {
		return link.QuotaHolds, nil
	}
	return "a file past the quota: " + errnoName(err), nil
}

func tryToTake(probe *os.File, bytes int64) error {
	defer func() { _ = probe.Truncate(0) }()
	return unix.Fallocate(int(probe.Fd()), 0, 0, bytes)
}

// diskFull says whether a hard quota has been reached.
func (a *agent) diskFull() (full bool) {
	probe := a.quotaProbe.Load()
	if probe == nil {
		return false
	}
	a.threads.gate.do(func() {
		var root unix.Statfs_t
		full = unix.Statfs("/", &root) == nil && int64(root.Bavail)*root.Bsize < quotaSlack || errors.Is(tryToTake(probe, quotaSlack), unix.EDQUOT)
	})
	return full
}
