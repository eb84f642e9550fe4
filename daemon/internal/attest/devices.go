package attest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
)

// masks says whether a device is the /dev/null behind which a runtime hides one of the kernel's files.
func masks(device link.Device) bool {
	hidden := strings.HasPrefix(device.Path, "/proc/") || strings.HasPrefix(device.Path, "/sys/")
	return hidden && device == link.Device{Path: device.Path, Major: 1, Minor: 3}
}

func describeDevices(devices []link.Device) string {
	var texts []string
	for _, device := range devices {
		kind := "c"
		if device.Block {
			kind = "b"
		}
		texts = append(texts, fmt.Sprintf("%s %s %d:%d", device.Path, kind, device.Major, device.Minor))
	}
	slices.Sort(texts)
	return containers.List(texts)
}

// devices catches what a runtime adds by itself, of which the engine's record shows nothing.
func (c *checks) devices(seen []link.Device) {
	c.Same("devices", describeDevices(link.UsualDevices()), describeDevices(slices.DeleteFunc(slices.Clone(seen), masks)))
}

// isDevice says whether a mount is a single device. In a user namespace a runtime
// can make none, so it binds the host's.
func isDevice(mount link.Mount, seen []link.Device) bool {
	return slices.ContainsFunc(seen, func(device link.Device) bool { return device.Path == mount.Path })
}
