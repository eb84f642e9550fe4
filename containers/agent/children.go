package agent

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Each command has a number, kept in a soft limit that the kernel does not use. That
// survives setsid, a double fork and env -i, so it marks every process that the command starts.
const firstNumber = 1 << 40

const clockTick = 10 * time.Millisecond // USER_HZ, which is fixed on amd64 and arm64

// child is the first process of a command.
type child struct {
	number uint64
	pid    int
	stdio  stdio
	input  sync.Mutex // held while one request writes to stdin

	exited chan struct{}
	status unix.WaitStatus // set before exited is closed
	// What the command's reaped processes used.
	cpu, peakBytes atomic.Int64
}

// children starts, finds and reaps every process in the sandbox.
type children struct {
	kernel   kernel
	mu       sync.Mutex
	forker   *forker
	last     uint64
	byNumber map[uint64]*child
	byPid    map[int]*child
}

func startReaper(k kernel, forker *forker) *children {
	c := &children{kernel: k, forker: forker, last: firstNumber, byNumber: map[uint64]*child{}, byPid: map[int]*child{}}
	died := make(chan os.Signal, 1)
	signal.Notify(died, unix.SIGCHLD)
	go func() {
		for range died {
			c.reapAll()
		}
	}()
	return c
}

func (c *children) start(plan *childPlan, files stdio) (*child, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last++
	// Set here and inherited, so that the child never exists without its number.
	if err := unix.Prlimit(0, c.kernel.markLimit()|ignoredBit, &unix.Rlimit{Cur: c.last, Max: unix.RLIM_INFINITY}, nil); err != nil {
		return nil, fmt.Errorf("cannot number the command (Docker must leave the locks and rss ulimits unlimited): %w", err)
	}
	pid, errno := c.forker.start(plan)
	if errno == unix.EAGAIN {
		return nil, errors.New("cannot start a process: the sandbox is at its pids limit")
	} else if errno != 0 {
		return nil, fmt.Errorf("cannot start a process: %w", errno)
	}
	c.kernel.noteStart()
	started := &child{number: c.last, pid: pid, stdio: files, exited: make(chan struct{})}
	c.byNumber[started.number], c.byPid[pid] = started, started
	return started, nil
}

func (c *children) find(number uint64) *child {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byNumber[number]
}

func (c *children) forget(ended *child) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.byNumber, ended.number)
}

func (c *children) reapAll() {
	for c.reapOne() {
	}
}

// reapOne takes one dead process, orphans too, and charges its command.
func (c *children) reapOne() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Look before taking: a zombie still has its number.
	var info struct {
		_   [4]int32
		pid int32
		_   [108]byte
	}
	_, _, errno := unix.RawSyscall6(unix.SYS_WAITID, unix.P_ALL, 0, uintptr(unsafe.Pointer(&info)), unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, 0, 0)
	pid := int(info.pid)
	if errno != 0 || pid == 0 {
		return false
	}
	owner, first := c.byPid[pid]
	if !first {
		number, _ := c.kernel.numberOf(pid)
		owner = c.byNumber[number]
	}
	var (
		status unix.WaitStatus
		usage  unix.Rusage
	)
	if _, err := unix.Wait4(pid, &status, unix.WNOHANG|unix.WALL, &usage); err != nil {
		return false
	}
	if owner != nil {
		owner.cpu.Add(usage.Utime.Nano() + usage.Stime.Nano())
		owner.peakBytes.Store(max(owner.peakBytes.Load(), usage.Maxrss<<10))
	}
	if first {
		delete(c.byPid, pid)
		owner.status = status
		close(owner.exited)
	}
	return true
}

// signalGroup signals the process group that a command began with.
func (c *children) signalGroup(target *child, sig unix.Signal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byPid[target.pid] == target { // else the pid may be another's by now
		_ = unix.Kill(-target.pid, sig)
	}
}

// stopAll stops every process. It waits for one that is being started, which would keep a thread of the agent waiting if it stopped before its exec.
func (c *children) stopAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = unix.Kill(-1, unix.SIGSTOP) // fails if there is nobody
}

// members lists a command's processes, and with strays those that have no command's number.
func (c *children) members(number uint64, strays bool) (pids []int, err error) {
	proc, err := os.Open("/proc")
	if err != nil {
		return nil, err
	}
	defer proc.Close()
	names, err := proc.Readdirnames(-1)
	c.mu.Lock()
	last := c.last
	c.mu.Unlock()
	for _, name := range names {
		pid, notPid := strconv.Atoi(name)
		if notPid != nil || pid == 1 {
			continue
		}
		if found, gone := c.kernel.numberOf(pid); gone == nil && (found == number || strays && (found <= firstNumber || found > last)) {
			pids = append(pids, pid)
		}
	}
	return pids, err
}

// kill ends all of a command's processes, and says whether they are gone.
func (c *children) kill(target *child, g gate) bool {
	c.signalGroup(target, unix.SIGKILL)
	for deadline, pause := time.Now().Add(c.kernel.killPatience()), time.Duration(0); ; {
		// Only a look that began after the deadline may give up, since the agent itself may have been held.
		late, left := time.Now().After(deadline), false
		g.do(func() {
			if late {
				c.reapAll() // the reaper may have been held too
			}
			pids, err := c.members(target.number, true)
			// Stop all before killing any, or a fork bomb refills each place that is freed.
			for _, sig := range []unix.Signal{unix.SIGSTOP, unix.SIGKILL} {
				for _, pid := range pids {
					_ = unix.Kill(pid, sig)
				}
			}
			left = err != nil
			for _, pid := range pids {
				// A zombie whose parent belongs to another command is dead, and not ours to reap.
				if stat := procStat(pid); len(stat) == 0 || string(stat[0]) != "Z" || string(stat[1]) == "1" {
					left = true
					break
				}
			}
		})
		if !left || late {
			return !left
		}
		pause = min(2*pause+time.Millisecond, 20*time.Millisecond)
		time.Sleep(pause)
	}
}

// cpuTime is what a command's live and dead processes have used together.
func (c *children) cpuTime(target *child) time.Duration {
	// Read first: a process that is reaped during the scan is missed once, and never counted twice.
	total := time.Duration(target.cpu.Load())
	pids, _ := c.members(target.number, false)
	for _, pid := range pids {
		if stat := procStat(pid); len(stat) > 0 {
			for _, field := range stat[11:15] { // utime, stime, cutime, cstime
				ticks, _ := strconv.ParseInt(string(field), 10, 64)
				total += time.Duration(ticks) * clockTick
			}
		}
	}
	return total
}

// procStat returns the fields of /proc/PID/stat from the state on, or none.
func procStat(pid int) [][]byte {
	line, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if fields := bytes.Fields(line[bytes.LastIndexByte(line, ')')+1:]); len(fields) >= 15 {
		return fields
	}
	return nil
}
