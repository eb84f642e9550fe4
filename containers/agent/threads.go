package agent

import (
	"errors"
	"io"
	"runtime"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/containers/link"
)

// Go aborts when it wants a thread and the workload has used up the pids limit.
// So the agent starts all of its threads first, and bounds the calls that could
// make the runtime want another: each goes through a lane or the gate, or is a
// raw call that cannot block. The link's own reads and writes add at most three.

// threads holds the lanes on which file operations run. Landlock binds these
// threads, and leaves the others free to read /proc.
type threads struct {
	quick lane // single steps, which never wait for the link
	walks lane // listings and recursive deletes, which may take seconds
	bulk  lane // archives, which hold their worker for the whole transfer
	gate  gate
}

// lane is a set of workers, each on a thread of its own.
type lane struct {
	work    chan func()
	workers int
	as      *link.User // whose rights its jobs have; nil for the agent's
}

// gate admits other calls that may block, two at a time.
type gate chan struct{}

func startThreads() *threads {
	t := &threads{quick: startLane(1), bulk: startLane(link.ArchiveWorkers), walks: startLane(1), gate: make(gate, 2)}

	// A goroutine that waits while locked holds its thread, so the runtime makes
	// another. Once unlocked the threads stay, idle.
	release := make(chan struct{})
	defer close(release)
	for threadCount() < link.AgentThreads {
		locked := make(chan struct{})
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			close(locked)
			<-release
		}()
		<-locked
	}
	return t
}

func threadCount() int {
	count, _ := runtime.ThreadCreateProfile(nil)
	return count
}

func startLane(workers int) lane {
	l := lane{work: make(chan func()), workers: workers}
	var started sync.WaitGroup
	started.Add(workers)
	for range workers {
		go func() {
			runtime.LockOSThread()
			started.Done()
			for job := range l.work {
				job()
			}
		}()
	}
	started.Wait()
	return l
}

func (l lane) do(job func() error) error {
	result := make(chan error, 1)
	l.work <- func() {
		if l.as == nil {
			result <- job()
		} else {
			result <- asUser(l.as, job)
		}
	}
	return <-result
}

// onEveryLane runs job once on each worker's thread.
func (t *threads) onEveryLane(job func() error) error {
	var failures error
	for _, l := range []lane{t.quick, t.bulk, t.walks} {
		results, release := make(chan error), make(chan struct{})
		for range l.workers {
			l.work <- func() {
				results <- job()
				<-release // so that this worker does not take the next one too
			}
			failures = errors.Join(failures, <-results)
		}
		close(release)
	}
	return failures
}

func (g gate) do(job func()) {
	g <- struct{}{}
	defer func() { <-g }()
	job()
}

// rawIO reads and writes a non-blocking descriptor without telling the
// scheduler, which would otherwise start a thread for each call that is preempted.
type rawIO struct{ conn syscall.RawConn }

func newRawIO(conn syscall.Conn) rawIO {
	raw, _ := conn.SyscallConn() // fails only for a nil connection
	return rawIO{raw}
}

func rawCall(trap, fd uintptr, p []byte) (int, error) {
	n, _, errno := unix.RawSyscall(trap, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

func (r rawIO) Read(p []byte) (n int, err error) {
	if waitErr := r.conn.Read(func(fd uintptr) bool {
		n, err = rawCall(unix.SYS_READ, fd, p)
		return !errors.Is(err, unix.EAGAIN)
	}); waitErr != nil {
		return 0, waitErr
	}
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

func (r rawIO) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		if waitErr := r.conn.Write(func(fd uintptr) bool {
			var n int
			n, err = rawCall(unix.SYS_WRITE, fd, p[written:])
			written += n
			return !errors.Is(err, unix.EAGAIN)
		}); waitErr != nil {
			return written, waitErr
		}
	}
	return written, err
}
