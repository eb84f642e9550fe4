// Package agent is the code that runs inside a sandbox, as its PID 1. It is not
// a public API.
//
// The agent shares the workload's user and limits, so it is no security
// boundary. It is written to outlive careless code: see threads.go and spawn.go.
package agent

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
)

type agent struct {
	site Site
	// began is before anything was written to its disk.
	began   time.Time
	session *link.Session
	threads *threads
	kernel  kernel
	sizes   link.Sizes
	// outputBuffers holds a *[]byte of one frame of output each.
	outputBuffers sync.Pool
	// unsized is the memory for files that must be read to their end before they can be sent.
	unsized  *semaphore.Weighted
	children *children
	// egress is nil until it is enabled.
	egress   *egress
	egressMu sync.Mutex
	// ruleset is the descriptor of the Landlock ruleset, or 0 if there is none.
	ruleset atomic.Int32
	// null is a descriptor of /dev/null, which outlasts a root who replaces that file.
	null int
	// debug lets any of the sandbox's processes trace a command.
	debug atomic.Bool
	// scrubber is nil unless the container may serve again.
	scrubber atomic.Pointer[scrubber]
	// quotaProbe is nil without a hard quota.
	quotaProbe atomic.Pointer[os.File]

	// reshaping is held for reading by the long operations that a hold does not stop. A place is packed only once they have ended.
	reshaping sync.RWMutex
	holding   sync.Mutex
	// wereStopped is nil unless a hold has stopped the processes. It has those that were stopped before.
	wereStopped map[int]byte
}

// Run serves the daemon until the link closes. When the process then exits,
// the kernel kills everything else in the sandbox.
func Run(site Site) error { return run(site, newLinux()) }

func run(site Site, k kernel) error {
	// Anywhere else, ending a command would kill unrelated processes of this user.
	if os.Getpid() != 1 {
		return errors.New("this program runs only as PID 1 of a sandbox; sandboxd starts it")
	}
	null, err := openNull()
	if err != nil {
		return err
	}
	forker := newForker(k)
	if err := harden(); err != nil {
		return err
	}
	a := &agent{site: site, began: time.Now(), null: null, kernel: k, children: startReaper(k, forker)}
	a.sizes = link.SizesFor(k.memoryLimit())
	a.outputBuffers.New = func() any { return new(make([]byte, link.HeaderBytes+a.sizes.Output)) }
	a.unsized = semaphore.NewWeighted(max(a.sizes.Memory/16, maxUnsizedBytes+unsizedPiece))
	a.threads = startThreads()

	conn, err := site.Connect()
	if err != nil {
		return fmt.Errorf("reach the daemon: %w", err)
	}
	a.session, err = link.NewAgentSession(conn, site.Bypass, a.sizes)
	if err != nil {
		return fmt.Errorf("open the link: %w", err)
	}
	go a.session.ServeBypass(a.handle)
	a.session.Serve(a.handle)
	return nil
}

func harden() error {
	// Catch every signal and drop it. Commands would inherit an ignored one.
	signal.Notify(make(chan os.Signal, 1))
	unix.Umask(0o022)
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("become non-dumpable: %w", err)
	}
	// A core limit of 0 still starts the host's crash handler, as root; 1 does not.
	// Some engines allow a billion descriptors, and programs loop over them all.
	for resource, most := range map[int]uint64{unix.RLIMIT_CORE: 1, unix.RLIMIT_NOFILE: 65536} {
		var limit unix.Rlimit
		if err := unix.Getrlimit(resource, &limit); err != nil {
			return fmt.Errorf("read limit %d: %w", resource, err)
		}
		most = min(most, limit.Max)
		if err := unix.Setrlimit(resource, &unix.Rlimit{Cur: most, Max: most}); err != nil {
			return fmt.Errorf("set limit %d: %w", resource, err)
		}
	}
	return nil
}

// openNull first occupies the numbers that a child moves its descriptors to, so that none is overwritten.
func openNull() (fd int, err error) {
	for fd < childFDs {
		fd, err = unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return 0, fmt.Errorf("open %s: %w", os.DevNull, err)
		}
	}
	return fd, nil
}

func (a *agent) handle(request link.Request, stream *link.Stream) {
	reply, err := a.perform(request, stream)
	if err == nil && reply != nil {
		err = stream.SendJSON(link.KindReply, reply)
	}
	if err != nil {
		_ = stream.SendJSON(link.KindError, a.explain(request, err))
	}
}

// done is the reply of an operation that has nothing more to say.
type done struct{}

// perform returns the operation's last reply, or nil if none is due.
func (a *agent) perform(request link.Request, stream *link.Stream) (any, error) {
	files := a.filesAs(request.As)
	switch request.Op {
	case link.OpUser:
		return a.user(request.User)
	case link.OpSetup:
		return a.setup(request.Setup)
	case link.OpUsage:
		return a.kernel.usage(), nil
	case link.OpExec:
		return a.exec(request.Exec, stream)
	case link.OpStdin:
		return done{}, a.input(request, stream)
	case link.OpRead:
		return nil, files.readFile(request, stream)
	case link.OpWrite:
		return files.writeFile(request, stream)
	case link.OpMkdir:
		return files.mkdir(request)
	case link.OpMove:
		a.reshaping.RLock()
		defer a.reshaping.RUnlock()
		return files.move(request)
	case link.OpWatch:
		return files.watch(request, stream)
	case link.OpRemove:
		a.reshaping.RLock()
		defer a.reshaping.RUnlock()
		return done{}, files.remove(request)
	case link.OpStat:
		return files.stat(request.Path)
	case link.OpList, link.OpGlob:
		return files.list(request, stream)
	case link.OpPack:
		return files.pack(request.Path, request.Sparse, stream)
	case link.OpUnpack:
		return files.unpack(request.Path, stream)
	case link.OpHold:
		a.hold(request.StopProcesses)
		return done{}, nil
	case link.OpRelease:
		a.release()
		return done{}, nil
	case link.OpPackPlace:
		return a.packPlace(request.Path, stream)
	case link.OpRestore:
		return a.restore(request, stream)
	case link.OpDial:
		return nil, a.dial(request.Port, stream)
	case link.OpScrub:
		return a.scrub()
	case link.OpReach:
		return a.reach(request.Targets)
	case link.OpImage:
		return describeImage()
	case link.OpMeasure:
		return a.measure(request.Metered)
	case link.OpEgress:
		return done{}, a.enableEgress()
	}
	return nil, api.Errorf(api.CodeInternal, "the agent has no operation %q; install sandboxd and sandbox-agent from one release", request.Op)
}
