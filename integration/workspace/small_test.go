//go:build integration

package workspace_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// small is a sandbox with the least memory that one can have.
type small struct {
	*rig.Caller
	rig.Box
	t *testing.T
}

// crowd runs work count times at once, and returns how many succeeded. The rest must fail with one of the codes.
func (s small) crowd(count int, work func(i int) error, refusals ...api.Code) int64 {
	var callers sync.WaitGroup
	var succeeded atomic.Int64
	for i := range count {
		callers.Go(func() {
			err := work(i)
			if err == nil {
				succeeded.Add(1)
			} else if !slices.Contains(refusals, api.CodeOf(err)) {
				s.t.Errorf("caller %d: %v", i, err)
			}
		})
	}
	callers.Wait()
	return succeeded.Load()
}

// pause gives the buffers on a transfer's way the time to fill.
func pause() { time.Sleep(300 * time.Millisecond) }

func TestSmallestSandboxOutlivesWhatCallersSendAtOnce(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	for name, load := range map[string]func(*testing.T, small){
		"scripts": largeScripts, "downloads": slowDownloads, "uploads": manyUploads, "files in proc": unsizedFiles,
		"listings": longListings, "input": unreadInput, "ports": unreadPorts, "archives": manyArchives,
	} {
		t.Run(name, func(t *testing.T) {
			caller := d.In(t)
			box := caller.Box(api.Spec{Limits: api.Limits{MemoryBytes: 32 << 20}})

			load(t, small{caller, box, t})

			box.Want("echo alive", "alive")
			_, err := caller.Delete(t.Context(), box.ID)
			rig.Check(t, err)
		})
	}
}

func largeScripts(t *testing.T, s small) {
	script := func(size int) api.Command {
		return api.Command{Shell: strings.Repeat("#......\n", size/8-1) + "echo ran"}
	}

	_, err := s.Caller.Exec(t.Context(), s.ID, script(8<<20))

	problem := rig.WantError(t, err, api.CodeTooLarge, "32 MiB of memory", "as a file")
	s.Want(script(int(problem.LimitBytes)-8<<10).Shell, "ran")
	s.crowd(20, func(int) error {
		_, err := s.Caller.Exec(t.Context(), s.ID, script(1<<20))
		return err
	}, api.CodeQuotaExceeded)
	s.Caller.Box(api.Spec{Limits: api.Limits{MemoryBytes: 128 << 20}}).Want(script(8<<20).Shell, "ran")
}

func slowDownloads(t *testing.T, s small) {
	const size = 2 << 20
	s.Out(fmt.Sprintf("head -c %d /dev/zero >f", size))
	s.crowd(200, func(int) error {
		file, err := s.ReadFile(t.Context(), s.ID, "f", client.ReadOptions{})
		if err != nil {
			return err
		}
		defer file.Close()
		pause()
		_, err = io.CopyN(io.Discard, file, size)
		return err
	})
}

// stalling is a body that stops short of its end for a moment.
func stalling(content []byte) io.Reader {
	return io.MultiReader(bytes.NewReader(content), pausing{})
}

type pausing struct{}

func (pausing) Read([]byte) (int, error) {
	time.Sleep(50 * time.Millisecond)
	return 0, io.EOF
}

func manyUploads(t *testing.T, s small) {
	content := make([]byte, 1<<20)
	s.crowd(100, func(int) error {
		_, err := s.WriteFile(t.Context(), s.ID, "f", "", stalling(content))
		return err
	})
	s.Want("wc -c <f", "1048576")
}

func manyArchives(t *testing.T, s small) {
	s.Out("mkdir from; head -c 2M /dev/zero >from/f")
	packed, err := s.ReadArchive(t.Context(), s.ID, "from")
	rig.Check(t, err)
	defer packed.Close()
	archive, err := io.ReadAll(packed)
	rig.Check(t, err)
	s.crowd(30, func(int) error {
		_, err := s.WriteArchive(t.Context(), s.ID, "to", bytes.NewReader(archive))
		return err
	})
	s.Out("cmp from/f to/f")
}

func unsizedFiles(t *testing.T, s small) {
	// It claims to be empty, and has eight bytes for each page that the process could map.
	pid := s.Out("sleep 600 >/dev/null 2>&1 & echo $!")
	s.crowd(50, func(int) error {
		_, err := s.ReadFile(t.Context(), s.ID, "/proc/"+pid+"/pagemap", client.ReadOptions{})
		return err
	}, api.CodeTooLarge, api.CodeConflict)
}

func longListings(t *testing.T, s small) {
	const files = 1000
	deep := strings.Repeat(strings.Repeat("d", 250)+"/", 14)
	s.Out(fmt.Sprintf("mkdir -p %s; cd %[1]s; for i in $(seq %d); do : >$i; done", deep, files))
	s.crowd(12, func(int) error {
		entries, err := s.Glob(t.Context(), s.ID, deep+"*")
		if err == nil && len(entries) != files {
			return fmt.Errorf("%d entries, want %d", len(entries), files)
		}
		return err
	})
}

func unreadInput(t *testing.T, s small) {
	input := make([]byte, 2<<20)
	counted := s.crowd(40, func(int) error {
		result, err := s.Caller.Exec(t.Context(), s.ID, api.Command{Shell: "sleep 0.5; exec wc -c", StdinBase64: input})
		if err == nil && result.Stdout != "2097152\n" {
			return fmt.Errorf("%s: %q", result.Outcome, result.Stdout)
		}
		return err
	}, api.CodeQuotaExceeded)
	if counted == 0 {
		t.Error("every command was refused")
	}
}

func unreadPorts(t *testing.T, s small) {
	// The kernel's own buffers are kept small, since they are not the agent's.
	s.Out(`perl -MSocket -e 'socket(S, PF_INET, SOCK_STREAM, 0); setsockopt(S, SOL_SOCKET, SO_RCVBUF, 4096);
		bind(S, pack_sockaddr_in(8000, INADDR_LOOPBACK)) && listen(S, 128) or die; close STDOUT; close STDERR; fork or sleep 600'`)
	content := make([]byte, 8<<20)
	ctx, hangUp := context.WithTimeout(t.Context(), 2*time.Second)
	defer hangUp()
	connected := s.crowd(100, func(int) error {
		conn, err := s.DialPort(ctx, s.ID, 8000)
		if err != nil {
			if ctx.Err() != nil {
				return api.Errorf(api.CodeQuotaExceeded, "still waiting")
			}
			return err
		}
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		_, _ = conn.Write(content) // until the close
		return nil
	}, api.CodeQuotaExceeded)
	t.Logf("%d connected", connected)
}
