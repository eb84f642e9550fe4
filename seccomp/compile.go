package seccomp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Where the kernel's struct seccomp_data keeps its fields.
const (
	numberOffset    = 0
	archOffset      = 4
	argumentsOffset = 16
)

// x32Bit marks the calls of the x32 ABI, which shares its architecture's code with x86-64.
const x32Bit = 1 << 30

type code = []bpf.Instruction

// span is the code for the calls from one number up to the next span's.
type span struct {
	first uint32
	code  code
}

// Compile returns a policy as the kernel takes it: an array of struct sock_filter.
//
// The program decides as runc's would with a libseccomp that knows every listed call. A call of
// another ABI kills its thread. A call that is newer than all those listed gives ENOSYS, so that
// a program falls back to an older one. What runc would read in a surprising way is an error,
// but for an exception to a call that is allowed, which only our own lists have.
func Compile(profile *specs.LinuxSeccomp) ([]byte, error) {
	target, err := TargetOf(profile)
	if err != nil {
		return nil, err
	}
	otherwise, err := verdict(profile.DefaultAction, profile.DefaultErrnoRet)
	if err != nil {
		return nil, err
	}
	spans, err := spansOf(profile.Syscalls, target, otherwise)
	if err != nil {
		return nil, err
	}

	kill := bpf.RetConstant{Val: unix.SECCOMP_RET_KILL_THREAD}
	program := code{
		load(archOffset),
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: target.Arch, SkipTrue: 1},
		kill,
		load(numberOffset),
	}
	if target.Arch == unix.AUDIT_ARCH_X86_64 {
		program = append(program,
			bpf.JumpIf{Cond: bpf.JumpBitsNotSet, Val: x32Bit, SkipTrue: 3},
			// A tracer skips a call by making its number -1.
			bpf.JumpIf{Cond: bpf.JumpEqual, Val: math.MaxUint32, SkipTrue: 1},
			kill,
			otherwise,
		)
	}
	assembled, err := bpf.Assemble(append(program, search(spans)...))
	if err != nil {
		return nil, err
	}
	return binary.Append(nil, binary.LittleEndian, assembled)
}

// spansOf covers every number, in order.
func spansOf(rules []specs.LinuxSyscall, target Target, otherwise bpf.RetConstant) ([]span, error) {
	byName := map[string][]specs.LinuxSyscall{}
	for _, rule := range rules {
		for _, name := range rule.Names {
			byName[name] = append(byName[name], rule)
		}
	}
	// The list also names the calls of other architectures, which count for nothing here.
	newest := -1
	for number, name := range target.Names {
		if byName[name] != nil {
			newest = max(newest, number)
		}
	}
	if newest < 0 {
		return nil, errors.New("the policy names no call of its architecture")
	}

	var spans []span
	for number := range newest + 1 {
		name := target.Names[number]
		decision, err := decide(byName[name], otherwise)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if number == 0 || !slices.Equal(decision, spans[len(spans)-1].code) {
			spans = append(spans, span{uint32(number), decision})
		}
	}
	// As in runc, a policy that allows by default also allows what it has never heard of.
	newer := otherwise
	if otherwise.Val != unix.SECCOMP_RET_ALLOW {
		newer.Val = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
	}
	return append(spans, span{uint32(newest + 1), code{newer}}), nil
}

// search finds the loaded number's span by halving. It reads no argument, so the kernel can
// tell which calls are always allowed, and never runs the program for those.
func search(spans []span) code {
	if len(spans) == 1 {
		return spans[0].code
	}
	middle := len(spans) / 2
	below := search(spans[:middle])
	// A conditional jump reaches only 255 instructions, so a plain one crosses the lower half.
	fork := code{
		bpf.JumpIf{Cond: bpf.JumpLessThan, Val: spans[middle].first, SkipTrue: 1},
		bpf.Jump{Skip: uint32(len(below))},
	}
	return slices.Concat(fork, below, search(spans[middle:]))
}

func load(offset uint32) bpf.Instruction { return bpf.LoadAbsolute{Off: offset, Size: 4} }
