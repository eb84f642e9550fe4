package agent

import (
	"cmp"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client/tree"
	"github.com/sandboxd/sandboxd/containers/link"
)

// gatedFile does each step on an open file through the gate, so that a slow
// caller holds no thread between steps. Landlock has judged the file when it
// was opened, and the trip to a lane's thread would cost more than the step.
type gatedFile struct {
	*os.File
	gate gate
}

func (f gatedFile) Read(p []byte) (n int, err error) {
	f.gate.do(func() { n, err = f.File.Read(p) })
	return n, err
}

func (f gatedFile) Write(p []byte) (n int, err error) {
	f.gate.do(func() { n, err = f.File.Write(p) })
	return n, err
}

func (f gatedFile) Close() (err error) {
	f.gate.do(func() { err = f.File.Close() })
	return err
}

func procPath(fd uintptr) string { return "/proc/self/fd/" + strconv.Itoa(int(fd)) }

func requireRegular(name string, info fs.FileInfo) error {
	switch {
	case info.IsDir():
		return unix.EISDIR
	case !info.Mode().IsRegular():
		return api.Errorf(api.CodeNotRegularFile, "%q is a FIFO, a socket or a device, not a regular file", name)
	}
	return nil
}

// openRegular looks before it opens, since opening a FIFO would wake its writer.
func openRegular(name, beneath string) (*os.File, int64, error) {
	handle, err := os.OpenFile(name, unix.O_PATH, 0)
	if err != nil {
		return nil, 0, err
	}
	defer handle.Close()
	if beneath != "" {
		base, err := filepath.EvalSymlinks(beneath)
		if err != nil {
			return nil, 0, classify(beneath, err)
		}
		// The descriptor's own path: a link swapped in after this check changes nothing.
		location, err := os.Readlink(procPath(handle.Fd()))
		if err != nil || !strings.HasPrefix(location+"/", strings.TrimSuffix(base, "/")+"/") {
			return nil, 0, api.Errorf(api.CodeInvalidPath, "%q leads outside %q", name, beneath)
		}
	}
	info, err := handle.Stat()
	if err == nil {
		err = requireRegular(name, info)
	}
	if err != nil {
		return nil, 0, err
	}
	file, err := os.OpenFile(procPath(handle.Fd()), os.O_RDONLY|unix.O_NONBLOCK, 0)
	return file, info.Size(), err
}

func (a files) readFile(request link.Request, stream *link.Stream) error {
	file, size := gatedFile{gate: a.threads.gate}, int64(0)
	if err := a.threads.quick.do(func() (err error) {
		file.File, size, err = openRegular(request.Path, request.Beneath)
		return err
	}); err != nil {
		return err
	}
	defer file.Close()

	var content io.Reader = file
	if size <= int64(os.Getpagesize()) {
		// Files in /proc and /sys claim to hold nothing or one page. Only reading tells.
		whole := unsizedContent{room: a.unsized}
		defer whole.release()
		if err := whole.readFrom(file); err != nil {
			return err
		}
		content, size = &whole.pieces, whole.size
		if size > maxUnsizedBytes && (request.MaxBytes == nil || *request.MaxBytes > maxUnsizedBytes) {
			request.MaxBytes = new(int64(maxUnsizedBytes))
		}
	}
	if request.MaxBytes != nil && size > *request.MaxBytes {
		return api.TooLarge(strconv.Quote(request.Path), size, *request.MaxBytes)
	}
	if err := stream.SendJSON(link.KindReply, size); err != nil {
		return err
	}
	if n, err := untilAbandoned(stream).SendFrom(io.LimitReader(content, size), a.sizes.Transfer); err != nil {
		return err
	} else if n < size {
		return tree.ErrChanged
	}
	return stream.CloseWrite()
}

// untilAbandoned makes writes to a stream fail once the daemon has closed its
// end. The daemon must have nothing more to send on it.
func untilAbandoned(stream *link.Stream) *link.Stream {
	go func() {
		_, _, _ = stream.Next()
		_ = stream.Close()
	}()
	return stream
}

func (a files) remove(request link.Request) error {
	if !request.Recursive {
		return a.threads.quick.do(func() error { return os.Remove(request.Path) })
	}
	return a.threads.walks.do(func() error {
		if _, err := os.Lstat(request.Path); err != nil {
			return err
		}
		// A directory that cannot go must not be emptied first.
		parent, _ := split(request.Path)
		if err := unix.Faccessat(unix.AT_FDCWD, cmp.Or(parent, "/"), unix.W_OK, 0); err != nil {
			return err
		}
		return os.RemoveAll(request.Path)
	})
}
