package attest

import (
	"cmp"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
)

// capabilities holds a process to exactly the policy's, none of which a program of another user inherits.
func (c *checks) capabilities(want []string, status map[string]string, inherited ...string) {
	numbers := map[string]int{
		"CHOWN": unix.CAP_CHOWN, "DAC_OVERRIDE": unix.CAP_DAC_OVERRIDE, "FOWNER": unix.CAP_FOWNER, "FSETID": unix.CAP_FSETID,
		"KILL": unix.CAP_KILL, "SETGID": unix.CAP_SETGID, "SETUID": unix.CAP_SETUID,
	}
	var granted uint64
	for _, name := range want {
		granted |= 1 << numbers[name]
	}
	var wrong []string
	wantSets := func(expected uint64, names ...string) {
		for _, name := range names {
			if bits, err := strconv.ParseUint(status[name], 16, 64); err != nil || bits != expected {
				wrong = append(wrong, name+"="+status[name])
			}
		}
	}
	wantSets(granted, "CapPrm", "CapEff", "CapBnd")
	wantSets(0, inherited...)
	observed := wrong
	if wrong == nil {
		observed = want
	}
	c.Same("capabilities", containers.List(want), containers.List(observed))
}

func (c *checks) root(want *api.Disk, seen link.Report) {
	if want == nil {
		c.Same("read_only_root", "EROFS", seen.RootWrite)
		return
	}
	c.Same("writable_root", "allowed", seen.RootWrite)
	if want.Quota == api.QuotaHard {
		c.Same("disk_quota", link.QuotaHolds, cmp.Or(seen.Quota, "not tried"))
		return
	}
	// The daemon must then reach the layer too, before any code runs.
	c.Same("disk_has_layer", true, seen.RootLayer != "")
	c.Same("seccomp_denies_fallocate", "ENOTSUP", seen.Fallocate)
}
