package agent

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/containers/link"
)

// maxInlineScript is below the kernel's limit of 128 KiB on one argument.
const maxInlineScript = 120 << 10

// stdio is the agent's side of a command's descriptors. With a terminal, stdin
// and stdout are one file. Those that the command does not have are nil.
type stdio struct {
	stdin, stdout, stderr *os.File
	tty                   bool
}

func (s stdio) close() {
	for _, file := range []*os.File{s.stdin, s.stdout, s.stderr} {
		if file != nil {
			_ = file.Close()
		}
	}
}

// spawn starts a command. Its error is a sentence for the caller.
func (a *agent) spawn(command *link.Exec) (_ *child, err error) {
	var (
		s       spawner
		started *child
	)
	a.threads.gate.do(func() {
		defer s.closeChildSide()
		s.null = a.null
		s.kernel = a.kernel
		s.plan.hangsUpOrphans = a.kernel.hangsUpOrphans()
		s.plan.as = command.As
		s.plan.traceable = a.debug.Load()
		if err = s.prepare(command, int(a.ruleset.Load())); err == nil {
			started, err = a.children.start(&s.plan, s.stdio)
		}
	})
	if err == nil {
		if err = s.awaitExec(command); err != nil {
			<-started.exited
			a.children.forget(started)
		}
	}
	a.threads.gate.do(func() {
		_ = s.failures.Close()
		if err != nil {
			s.stdio.close()
		}
	})
	return started, err
}

// spawner gathers the descriptors and arguments of one new process.
type spawner struct {
	plan      childPlan
	stdio     stdio
	failures  *os.File
	childSide []int
	null      int // the agent's /dev/null
	kernel    kernel
}

func (s *spawner) closeChildSide() {
	for _, fd := range s.childSide {
		_ = unix.Close(fd)
	}
}

func (s *spawner) give(number, fd int) {
	s.plan.fds[number] = fd
	s.childSide = append(s.childSide, fd)
}

func (s *spawner) prepare(command *link.Exec, ruleset int) error {
	program, argv, err := s.program(command)
	if err != nil {
		return err
	}
	s.plan.fds[rulesetFD] = ruleset
	var failures [4]error
	s.plan.path, failures[0] = syscall.BytePtrFromString(program)
	s.plan.cwd, failures[1] = syscall.BytePtrFromString(command.Cwd)
	s.plan.argv, failures[2] = syscall.SlicePtrFromStrings(argv)
	s.plan.env, failures[3] = syscall.SlicePtrFromStrings(command.Env)
	if errors.Join(failures[:]...) != nil {
		return errors.New("the command holds a NUL byte")
	}
	if s.failures, err = s.pipe(failureFD); err == nil {
		if command.TTY != nil {
			err = s.terminal(*command.TTY)
		} else {
			err = s.pipes(command)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot make the command's input and output: %w", err)
	}
	s.shareStdio(command)
	return nil
}

// shareStdio lets a command of another user open /dev/stderr and its kin, which lead to the pipes themselves.
func (s *spawner) shareStdio(command *link.Exec) {
	for number := range 3 {
		isNull := number == 0 && !command.Stdin && command.TTY == nil
		if command.As != nil && !isNull {
			_ = unix.Fchown(s.plan.fds[number], int(command.As.UID), -1) // an id that is not valid fails in the child
		}
	}
}

func (s *spawner) program(command *link.Exec) (program string, argv []string, err error) {
	if len(command.Argv) > 0 {
		program, err = lookPath(command)
		return program, command.Argv, err
	}
	script := ". /proc/self/fd/3"
	if len(command.Shell) <= maxInlineScript {
		script = string(command.Shell)
	} else if err := s.store(command.Shell); err != nil {
		return "", nil, fmt.Errorf("cannot store the script: %w", err)
	}
	for _, shell := range []struct{ path, name string }{
		{"/bin/bash", "bash"}, {"/usr/bin/bash", "bash"}, {"/usr/local/bin/bash", "bash"},
		{"/bin/sh", "sh"}, {"/usr/bin/sh", "sh"}, {"/bin/busybox", "sh"},
	} {
		if unix.Access(shell.path, unix.X_OK) == nil {
			return shell.path, []string{shell.name, "-c", "--", script}, nil
		}
	}
	return "", nil, errors.New("the image has neither bash nor sh; use argv")
}

// store gives the child a script as a file in memory.
func (s *spawner) store(script []byte) error {
	fd, err := unix.MemfdCreate("script", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	s.give(scriptFD, fd)
	// On the script's first line, so that line numbers stay true.
	for _, part := range [][]byte{[]byte("exec 3<&-; "), script} {
		if n, err := unix.Write(fd, part); err != nil {
			return err
		} else if n < len(part) {
			return io.ErrShortWrite
		}
	}
	return nil
}

var errNotInPath = errors.New("no such program in PATH")

// lookPath searches the command's PATH, which exec.LookPath cannot be given.
func lookPath(command *link.Exec) (string, error) {
	name := command.Argv[0]
	if strings.Contains(name, "/") {
		return name, nil
	}
	for _, variable := range command.Env {
		search, found := strings.CutPrefix(variable, "PATH=")
		if !found {
			continue
		}
		for dir := range strings.SplitSeq(search, ":") {
			if !path.IsAbs(dir) {
				dir = path.Join(command.Cwd, dir)
			}
			candidate := path.Join(dir, name)
			var stat unix.Stat_t
			if unix.Stat(candidate, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG && unix.Access(candidate, unix.X_OK) == nil {
				return candidate, nil
			}
		}
	}
	return "", fmt.Errorf("cannot run %.256q: %w", name, errNotInPath)
}

// pipe gives the child one end as its descriptor number, and returns the other.
func (s *spawner) pipe(number int) (*os.File, error) {
	var ends [2]int
	if err := s.kernel.pipeFor(s.plan.as, ends[:]); err != nil {
		return nil, err
	}
	ours, theirs := ends[0], ends[1]
	if number == 0 {
		ours, theirs = theirs, ours
	}
	s.give(number, theirs)
	_, err := unix.FcntlInt(uintptr(ours), unix.F_SETFL, unix.O_NONBLOCK)
	return os.NewFile(uintptr(ours), "pipe"), err
}

func (s *spawner) pipes(command *link.Exec) (err error) {
	if command.Stdin {
		s.stdio.stdin, err = s.pipe(0)
	} else {
		var null int
		if null, err = unix.FcntlInt(uintptr(s.null), unix.F_DUPFD_CLOEXEC, childFDs); err == nil {
			s.give(0, null)
		}
	}
	if err != nil {
		return err
	}
	if s.stdio.stdout, err = s.pipe(1); err != nil {
		return err
	}
	if command.MergeStderr {
		s.plan.fds[2] = s.plan.fds[1]
		return nil
	}
	s.stdio.stderr, err = s.pipe(2)
	return err
}

func (s *spawner) terminal(size link.Size) error {
	master, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(master), "terminal")
	s.stdio, s.plan.tty = stdio{stdin: file, stdout: file, tty: true}, true
	if err := unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0); err != nil {
		return err
	}
	peer, err := s.kernel.openTerminal(master)
	if err != nil {
		return err
	}
	s.give(0, peer)
	s.plan.fds[1], s.plan.fds[2] = peer, peer
	return resize(file, size)
}

func resize(terminal *os.File, size link.Size) (err error) {
	return errors.Join(newRawIO(terminal).conn.Control(func(fd uintptr) {
		err = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Cols})
	}), err)
}

// awaitExec returns once the program runs, or with the reason that it does not.
func (s *spawner) awaitExec(command *link.Exec) error {
	var message [8]byte
	if n, _ := io.ReadFull(newRawIO(s.failures), message[:]); n < len(message) {
		return nil
	}
	errno := syscall.Errno(binary.NativeEndian.Uint32(message[4:]))
	switch phase(binary.NativeEndian.Uint32(message[:])) {
	case phaseUser:
		return fmt.Errorf("cannot become uid %d, gid %d: %w", command.As.UID, command.As.GID, errno)
	case phaseChdir:
		return fmt.Errorf("cannot enter the working directory %q: %w", command.Cwd, errno)
	case phaseExec:
		return fmt.Errorf("cannot run %.256q: %w", unix.BytePtrToString(s.plan.path), errno)
	default:
		return fmt.Errorf("cannot prepare the process: %w", errno)
	}
}
