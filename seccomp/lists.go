package seccomp

import (
	"runtime"
	"sync"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// Variant says how a sandbox's list differs from the usual one, which is the zero Variant.
type Variant struct {
	// WritesToHost says that its files reach a directory of the host, where a
	// setuid or setgid one would lend its owner's rights to whoever runs it.
	WritesToHost bool
	Root, Debug  bool
	// Policed says that nothing but the daemon's watch bounds its disk.
	Policed bool
	GVisor  bool
	// Networked says that it has an interface beside loopback, which a firewall keeps it from.
	Networked bool
}

// ProfileFor returns the policy that a sandbox gets.
func ProfileFor(goarch string, variant Variant) (*specs.LinuxSeccomp, error) {
	profile, err := Profile(goarch)
	if err != nil {
		return nil, err
	}
	if variant.WritesToHost {
		withoutSetID(profile)
	}
	if variant.Root {
		profile.Syscalls = append(profile.Syscalls, forRoot()...)
	}
	if variant.Debug {
		profile.Syscalls = append(profile.Syscalls, forDebuggers()...)
	}
	if variant.Policed {
		profile.Syscalls = append(profile.Syscalls, withoutPreallocation()...)
	}
	if variant.GVisor {
		profile.Syscalls = append(profile.Syscalls, forGVisor()...)
	}
	if variant.Networked {
		profile.Syscalls = append(profile.Syscalls, withoutIPv6())
	}
	return profile, nil
}

// List is a policy for this machine. It is empty on an architecture that has none, where no engine starts.
type List struct {
	Digest string
	// Program is the policy compiled. The caller must not change it.
	Program []byte
}

// lists keeps each Variant's List, once it has been asked for.
var lists sync.Map

// ListFor returns what [ProfileFor] gives on this machine.
func ListFor(variant Variant) List {
	if known, found := lists.Load(variant); found {
		return known.(List)
	}
	profile, err := ProfileFor(runtime.GOARCH, variant)
	if err != nil {
		return List{}
	}
	// Tests hold that neither fails. If one did, no sandbox would pass attestation.
	_, digest, _ := Encode(profile)
	program, _ := Compile(profile)
	lists.Store(variant, List{digest, program})
	return List{digest, program}
}
