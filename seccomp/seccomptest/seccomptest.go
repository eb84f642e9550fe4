// Package seccomptest runs syscall filters without a kernel, for tests. It is not a public API.
package seccomptest

import (
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// What a filter can answer.
const (
	Allow  uint32 = unix.SECCOMP_RET_ALLOW
	Kill   uint32 = unix.SECCOMP_RET_KILL_THREAD
	EPERM  uint32 = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	ENOSYS uint32 = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
)

// Call is what a filter sees of a syscall.
type Call struct {
	Arch   uint32
	Number uint32
	Args   [6]uint64
}

// Filter gives a program's answer to a call.
type Filter func(Call) uint32

// Load takes a program as the kernel does: an array of struct sock_filter.
func Load(t testing.TB, program []byte) Filter {
	t.Helper()
	raw := make([]bpf.RawInstruction, len(program)/8)
	if _, err := binary.Decode(program, binary.LittleEndian, raw); err != nil {
		t.Fatal(err)
	}
	instructions, _ := bpf.Disassemble(raw) // NewVM refuses what this could not read
	machine, err := bpf.NewVM(instructions)
	if err != nil {
		t.Fatal(err)
	}
	return func(call Call) uint32 {
		words := []uint32{call.Number, call.Arch, 0, 0}
		for _, arg := range call.Args {
			words = append(words, uint32(arg), uint32(arg>>32))
		}
		// This machine is made for packets, so it reads each word as big-endian.
		data, _ := binary.Append(nil, binary.BigEndian, words)
		answer, err := machine.Run(data)
		if err != nil {
			t.Fatal(err)
		}
		return uint32(answer)
	}
}

// Numbers returns every call's number with many that no call has, and the edges of the x32 ABI.
func Numbers() []uint32 {
	numbers := []uint32{1<<30 - 1, 1 << 30, 1<<30 | 1, 1<<30 | 520, 1 << 31, 3 << 30, math.MaxUint32 - 1, math.MaxUint32}
	for number := range uint32(600) {
		numbers = append(numbers, number)
	}
	return numbers
}

// Arguments returns arguments on both sides of every condition that a policy has on one call:
// those that just meet each rule, and the same with any one bit turned over.
func Arguments(profile *specs.LinuxSeccomp, name string) [][6]uint64 {
	all := [][6]uint64{{}, {1, 1, 1, 1, 1, 1}}
	for _, rule := range profile.Syscalls {
		if len(rule.Args) > 0 && slices.Contains(rule.Names, name) {
			all = append(all, around(rule.Args, 0)...)
			all = append(all, around(rule.Args, math.MaxUint64)...)
		}
	}
	return all
}

// around gives the value rest to each argument that no condition names.
func around(conditions []specs.LinuxSeccompArg, rest uint64) [][6]uint64 {
	edge := [6]uint64{rest, rest, rest, rest, rest, rest}
	for _, condition := range conditions {
		edge[condition.Index] = condition.Value
		if condition.Op == specs.OpMaskedEqual {
			edge[condition.Index] = condition.ValueTwo
		}
	}
	all := [][6]uint64{edge}
	for bit := range 6 * 64 {
		near := edge
		near[bit/64] ^= 1 << (bit % 64)
		all = append(all, near)
	}
	return all
}
