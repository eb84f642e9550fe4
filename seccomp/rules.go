package seccomp

import (
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

const argumentCount = 6

func verdict(action specs.LinuxSeccompAction, errno *uint) (bpf.RetConstant, error) {
	switch {
	case action == specs.ActAllow:
		return bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}, nil
	case action == specs.ActErrno && errno == nil:
		return bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)}, nil
	case action == specs.ActErrno:
		return bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(*errno)&unix.SECCOMP_RET_DATA}, nil
	}
	return bpf.RetConstant{}, fmt.Errorf("cannot compile the action %q", action)
}

// decide returns the code for one call. An errno that has conditions is an exception. Those are tried in their order, before the other rules.
func decide(rules []specs.LinuxSyscall, otherwise bpf.RetConstant) (code, error) {
	var exceptions, others []specs.LinuxSyscall
	for _, rule := range rules {
		if rule.Action == specs.ActErrno && len(rule.Args) > 0 {
			exceptions = append(exceptions, rule)
		} else {
			others = append(others, rule)
		}
	}
	rest, err := either(others, code{otherwise})
	for _, exception := range slices.Backward(exceptions) {
		if err != nil {
			break
		}
		rest, err = either([]specs.LinuxSyscall{exception}, rest)
	}
	return rest, err
}

// either returns code that gives the rules' verdict if any of them matches, and else runs otherwise.
func either(rules []specs.LinuxSyscall, otherwise code) (code, error) {
	var decision code
	var agreed bpf.RetConstant
	for i, rule := range rules {
		result, err := verdict(rule.Action, rule.ErrnoRet)
		if err != nil {
			return nil, err
		}
		// libseccomp would choose between them by an order of its own.
		if i > 0 && result != agreed {
			return nil, errors.New("its rules have different actions")
		}
		agreed = result
		attempt, err := match(rule.Args, result)
		if err != nil {
			return nil, err
		}
		decision = append(decision, attempt...)
	}
	if slices.ContainsFunc(rules, func(rule specs.LinuxSyscall) bool { return len(rule.Args) == 0 }) {
		return code{agreed}, nil
	}
	return append(decision, otherwise...), nil
}

// match returns code that gives result if every condition holds, and else runs on past its own end.
func match(conditions []specs.LinuxSeccompArg, result bpf.RetConstant) (code, error) {
	rest := code{result}
	var used [argumentCount]bool
	for _, condition := range slices.Backward(conditions) {
		if condition.Index >= argumentCount {
			return nil, fmt.Errorf("there is no argument %d", condition.Index)
		}
		// runc would take either of the two as enough.
		if used[condition.Index] {
			return nil, fmt.Errorf("a rule has two conditions on argument %d", condition.Index)
		}
		used[condition.Index] = true
		test, err := compare(condition, uint8(len(rest)))
		if err != nil {
			return nil, err
		}
		rest = append(test, rest...)
	}
	return rest, nil
}

// compare returns code that tests all 64 bits of an argument, a half at a time. If the
// condition fails, it skips that many instructions past its own end.
func compare(condition specs.LinuxSeccompArg, skip uint8) (code, error) {
	low := argumentsOffset + 8*uint32(condition.Index)
	high := low + 4
	unless := func(value uint64, skip uint8) bpf.Instruction {
		return bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: uint32(value), SkipTrue: skip}
	}
	switch condition.Op {
	case specs.OpEqualTo:
		return code{
			load(high), unless(condition.Value>>32, skip+2),
			load(low), unless(condition.Value, skip),
		}, nil
	case specs.OpNotEqual:
		return code{
			load(high), unless(condition.Value>>32, 2),
			load(low), bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(condition.Value), SkipTrue: skip},
		}, nil
	case specs.OpMaskedEqual:
		mask := condition.Value
		wanted := condition.ValueTwo & mask
		return code{
			load(high), bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: uint32(mask >> 32)}, unless(wanted>>32, skip+3),
			load(low), bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: uint32(mask)}, unless(wanted, skip),
		}, nil
	}
	return nil, fmt.Errorf("cannot compile the comparison %q", condition.Op)
}
