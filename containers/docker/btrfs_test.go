package docker

import (
	"testing"
	"testing/fstest"

	"golang.org/x/sys/unix"
)

func TestOnlySimpleQuotasOnTheSameFilesystemCount(t *testing.T) {
	mounted := fstest.MapFS{
		"features/simple_quota":                             {Data: []byte("0\n")},
		"00000001-0000-0000-0000-000000000000/qgroups/mode": {Data: []byte("squota\n")},
		"00000002-0000-0000-0000-000000000000/qgroups/mode": {Data: []byte("qgroup\n")},
		"00000003-0000-0000-0000-000000000000/label":        {Data: []byte("no quotas\n")},
	}
	for id, want := range map[int32]bool{1: true, 2: false, 3: false, 4: false} {
		if got := hasSimpleQuotas(mounted, unix.Fsid{Val: [2]int32{id, 9}}); got != want {
			t.Errorf("filesystem %d: hasSimpleQuotas = %v, want %v", id, got, want)
		}
	}
}
