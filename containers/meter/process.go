package meter

import (
	"fmt"
	"os"
	"strings"

	"github.com/sandboxd/sandboxd/containers/link"
)

// describe reads only what any user may, so it needs no capability. A process that has gone has nothing.
func describe(pids []int) (described []link.HostProcess) {
	for _, pid := range pids {
		read := func(name string) string {
			text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
			return string(text)
		}
		process := link.HostProcess{
			Argv:   strings.Split(strings.TrimSuffix(read("cmdline"), "\x00"), "\x00"),
			Status: read("status"), Cgroup: read("cgroup"),
		}
		mounts, _ := mountTable(pid)
		for _, mount := range mounts {
			if mount.Mountpoint == "/" {
				process.RootLayer = link.UpperLayer(mount.VFSOptions)
			}
		}
		described = append(described, process)
	}
	return described
}
