package seccomp

import (
	"runtime"
	"sync"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// ProfileFor returns the policy that a sandbox gets. It is narrower if the sandbox's files reach
// the host's disk, where a setuid or setgid one would lend its owner's rights to whoever runs it.
func ProfileFor(goarch string, writesToHost bool) (*specs.LinuxSeccomp, error) {
	profile, err := Profile(goarch)
	if err == nil && writesToHost {
		withoutSetID(profile)
	}
	return profile, err
}

// list is a policy for this machine. It is empty on an architecture that has none, where no engine starts.
type list struct {
	digest  string
	program []byte
}

var (
	usualList  = nativeList(false)
	writerList = nativeList(true)
)

func nativeList(writesToHost bool) func() list {
	return sync.OnceValue(func() list {
		profile, err := ProfileFor(runtime.GOARCH, writesToHost)
		if err != nil {
			return list{}
		}
		// Tests hold that neither fails. If one did, no sandbox would pass attestation.
		_, digest, _ := Encode(profile)
		program, _ := Compile(profile)
		return list{digest, program}
	})
}

// DigestFor names the policy that [ProfileFor] gives on this machine.
func DigestFor(writesToHost bool) string {
	if writesToHost {
		return writerList().digest
	}
	return usualList().digest
}

// Program returns the policy that a digest names, compiled, or nil if it names none. The caller must not change it.
func Program(digest string) []byte {
	for _, known := range []func() list{usualList, writerList} {
		if known().digest == digest {
			return known().program
		}
	}
	return nil
}
