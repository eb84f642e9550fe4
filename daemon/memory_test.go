package daemon

import (
	"os"
	"path/filepath"
	"testing"
)

func TestTheLowestLimitAboveTheDaemonsCgroupCounts(t *testing.T) {
	root := t.TempDir()
	for name, text := range map[string]string{
		"system.slice/sandboxd.service/memory.max":  "max\n",
		"system.slice/sandboxd.service/memory.high": "900\n",
		"system.slice/memory.max":                   "800\n",
		"memory/a/memory.limit_in_bytes":            "700\n",
		"memory/memory.limit_in_bytes":              "9223372036854771712\n",
	} {
		file := filepath.Join(root, name)
		if os.MkdirAll(filepath.Dir(file), 0o700) != nil || os.WriteFile(file, []byte(text), 0o600) != nil {
			t.Fatal(file)
		}
	}
	for membership, want := range map[string]int64{
		"0::/system.slice/sandboxd.service\n": 800, "0::/user.slice\n": 0, "5:pids:/b\n4:memory:/a\n0::/\n": 700, "": 0,
	} {
		if got := cgroupLimit(root, membership); got != want {
			t.Errorf("%q gave %d, want %d", membership, got, want)
		}
	}
}

func TestTheCapOnBuffersFollowsTheHostOrTheUnit(t *testing.T) {
	for have, want := range map[memory]int64{{1600, 0}: 400, {1600, 200}: 100, {1600, 1500}: 400} {
		if got := have.bufferBytes(); got != want {
			t.Errorf("%+v gave %d, want %d", have, got, want)
		}
	}
}
