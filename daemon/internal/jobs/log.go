package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/commands"
	"github.com/sandboxd/sandboxd/daemon/internal/store"
)

const (
	// tailBytes of the output's end are in every log, and in a job's result.
	tailBytes = 64 << 10
	// gapBytes is room for the line that says what a log left out.
	gapBytes = 128
)

// broadcast wakes all who wait. The zero broadcast is ready for use.
type broadcast struct {
	mu   sync.Mutex
	next chan struct{}
}

func (b *broadcast) wait() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next == nil {
		b.next = make(chan struct{})
	}
	return b.next
}

func (b *broadcast) wake() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next != nil {
		close(b.next)
		b.next = nil
	}
}

// logs is the directory of the jobs' output. A log only ever grows, and a job that wrote nothing has none.
type logs string

func (l logs) path(id string) string { return filepath.Join(string(l), id+".log") }

// remove leaves a failure to the next survey.
func (l logs) remove(id string) { _ = os.Remove(l.path(id)) }

// survey tells each job its log's size, and removes the logs of jobs that are gone.
func (l logs) survey(find func(id string) *Job) error {
	if err := os.MkdirAll(string(l), 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(string(l))
	for _, entry := range entries {
		id := strings.TrimSuffix(entry.Name(), ".log")
		if j := find(id); j == nil {
			l.remove(id)
		} else if info, err := entry.Info(); err == nil {
			j.logBytes.Store(info.Size())
		}
	}
	return err
}

// withTail gives a result the end of the log as its output, if that can be read.
func (l logs) withTail(id string, result api.Result) *api.Result {
	file, err := os.Open(l.path(id))
	if err != nil {
		return &result
	}
	defer file.Close()
	// One byte more, so that the capture knows of the cut and keeps characters whole.
	_, _ = file.Seek(-tailBytes-1, io.SeekEnd) // a shorter log is read from its start
	if end, err := io.ReadAll(io.LimitReader(file, tailBytes+1)); err == nil {
		tail := commands.NewCapture(tailBytes, api.KeepTail)
		tail.Add(end)
		result.Stdout, result.StdoutBase64, _ = tail.Kept()
		result.StdoutTruncated = int64(len(result.RawStdout())) < result.StdoutBytes
	}
	return &result
}

// logWriter writes the start of the output as it comes. Past the cap it holds on to the end, until close.
type logWriter struct {
	job      *Job
	path     string
	file     *os.File
	room     int64
	tail     *commands.Capture
	overflow int64
	err      error
}

func (l logs) writer(j *Job, limit int64) *logWriter {
	return &logWriter{job: j, path: l.path(j.ID), room: limit - tailBytes - gapBytes, tail: commands.NewCapture(tailBytes, api.KeepTail)}
}

func (w *logWriter) sink(_ api.Stream, data []byte) {
	fits := min(int64(len(data)), w.room)
	w.write(data[:fits])
	w.tail.Add(data[fits:])
	w.room, w.overflow = w.room-fits, w.overflow+int64(len(data))-fits
}

// write stops at the first failure. The job goes on: its work matters more than its log.
func (w *logWriter) write(data []byte) {
	if len(data) > 0 && w.file == nil && w.err == nil {
		w.file, w.err = os.OpenFile(w.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	}
	if len(data) > 0 && w.err == nil {
		var n int
		n, w.err = w.file.Write(data)
		w.job.logBytes.Add(int64(n))
		w.job.logGrown.wake()
	}
}

// close returns once the log is on the disk.
func (w *logWriter) close() error {
	text, end, cut := w.tail.Kept()
	if end == nil {
		end = []byte(text)
	}
	if cut {
		w.write(fmt.Appendf(nil, "\n[sandboxd: the log is past max_log; %d bytes are left out here]\n", w.overflow-int64(len(end))))
	}
	if w.write(end); w.file == nil {
		return w.err
	}
	dir, err := os.Open(filepath.Dir(w.path))
	if err == nil {
		err = errors.Join(dir.Sync(), dir.Close())
	}
	return cmp.Or(w.err, w.file.Sync(), w.file.Close(), err)
}

// ReadLog copies a job's log from offset on, and with follow until the job has finished.
func (q *Queue) ReadLog(ctx context.Context, j *Job, offset int64, follow bool, to io.Writer) error {
	var file *os.File
	for {
		grown := j.logGrown.wait()
		select {
		case <-j.done:
			follow = false // looked at before the size, so that the last bytes are not missed
		default:
		}
		if size := j.logBytes.Load(); size > offset {
			if file == nil {
				var err error
				if file, err = os.Open(q.logs.path(j.ID)); err != nil {
					return store.Unavailable(err)
				}
				defer file.Close()
			}
			if _, err := io.Copy(to, io.NewSectionReader(file, offset, size-offset)); err != nil {
				return err
			}
			offset = size
		}
		if !follow {
			return nil
		}
		select {
		case <-grown:
		case <-j.done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
