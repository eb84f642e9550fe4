package docker

import (
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/containers"
)

func TestGVisorsArgumentsAreReadInEachSpelling(t *testing.T) {
	const sound = "--host-uds=open --network=none "
	for arguments, want := range map[string]string{
		sound:                          "none",
		"-network none -host-uds open": "none",
		sound + "--debug=false --debug-log /x --host-fifo none --platform=kvm": "none",
		"":                       "--host-uds=open is missing, --network=none is missing",
		sound + "--network=host": "--network=none is missing",
		sound + "--host-uds=all": "--host-uds=open is missing",
		sound + "--debug boot":   "--debug logs commands",
		sound + "--nvproxy=true": "--nvproxy adds devices",
	} {
		if got := containers.List(wrongArguments(strings.Fields(arguments))); got != want {
			t.Errorf("wrong in %q: %s; want %s", arguments, got, want)
		}
	}
}
