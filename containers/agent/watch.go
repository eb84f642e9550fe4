package agent

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
)

const (
	watchMask = unix.IN_CREATE | unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_DELETE | unix.IN_MOVE |
		unix.IN_DELETE_SELF | unix.IN_MOVE_SELF | unix.IN_EXCL_UNLINK
	// watchedDirBytes is what a watched directory takes beside its path.
	watchedDirBytes = 64
	// maxFoundBytes bounds the names that are reported from a new directory that had entries before it was watched.
	maxFoundBytes = 32 << 10
)

// watcher reports the changes in one directory, and if recursive in all below it.
type watcher struct {
	files
	stream    *link.Stream
	fd        int
	top       string
	recursive bool

	dirs map[int32]string // by the kernel's number for each watch
	// room is what is left for their paths.
	room int
	// placing is the kernel's number for the rename by which the agent is putting a file in place, and isNew says that it replaces none.
	placing uint32
	isNew   bool
}

var errWatchFull = api.Errorf(api.CodeInvalidRequest, "path: it holds more directories than a watch has room for; watch a part of it, or create the sandbox with more memory")

// errTopGone ends a watch in good order.
var errTopGone = errors.New("the watched directory has gone")

func (a files) watch(request link.Request, stream *link.Stream) (link.Change, error) {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return link.Change{}, api.Errorf(api.CodeConflict, "no watch can be made (%v); the host's fs.inotify.max_user_instances may be used up", err)
	}
	events := os.NewFile(uintptr(fd), "inotify")
	defer events.Close()
	go func() { // ends with the stream, on which nothing more is sent
		_, _, _ = stream.Next()
		_ = events.SetReadDeadline(time.Unix(1, 0))
	}()
	w := &watcher{
		files: a, stream: stream, fd: fd, top: path.Clean(request.Path), recursive: request.Recursive,
		dirs: map[int32]string{}, room: a.sizes.WatchedBytes(),
	}
	err = a.threads.walks.do(func() error { return w.add(w.top, func(string) {}) })
	if err == nil {
		err = w.send(api.ChangeReady, w.top)
	}
	for buffer := make([]byte, 16<<10); err == nil; {
		var n int
		n, err = newRawIO(events).Read(buffer)
		if err == nil {
			err = w.reportAll(buffer[:n])
		}
	}
	if errors.Is(err, errTopGone) {
		return link.Change{}, nil
	}
	return link.Change{}, err
}

func (w *watcher) send(change api.ChangeType, name string) error {
	return w.stream.SendJSON(link.KindReply, link.Change{Type: change, Path: name})
}

// add runs on a lane. It watches a directory as far as that lane's user may list it, and tells found of what is in it.
func (w *watcher) add(name string, found func(string)) error {
	flags := os.O_RDONLY | unix.O_DIRECTORY
	if name != w.top {
		flags |= unix.O_NOFOLLOW
	}
	dir, err := os.OpenFile(name, flags, 0)
	if err != nil && name != w.top {
		return nil // it has gone already, or is closed to this user
	}
	if err != nil {
		return err
	}
	defer dir.Close()
	if info, err := dir.Stat(); err == nil && !info.IsDir() { // gVisor opens a mounted file whatever the flags say
		return unix.ENOTDIR
	}
	number, err := unix.InotifyAddWatch(w.fd, procPath(dir.Fd()), watchMask)
	if err != nil {
		return api.Errorf(api.CodeConflict, "a directory cannot be watched (%v); the host's fs.inotify.max_user_watches may be used up", err)
	}
	w.forget(int32(number))
	w.dirs[int32(number)] = name
	w.room -= len(name) + watchedDirBytes
	if w.room < 0 {
		return errWatchFull
	}
	for w.recursive {
		entries, listErr := dir.ReadDir(64)
		for _, entry := range entries {
			inner := path.Join(name, entry.Name())
			found(inner)
			if !entry.IsDir() {
				continue
			}
			if err := w.add(inner, found); err != nil {
				return err
			}
		}
		if listErr != nil {
			break
		}
	}
	return nil
}

func (w *watcher) forget(number int32) {
	if name, known := w.dirs[number]; known {
		w.room += len(name) + watchedDirBytes
		delete(w.dirs, number)
	}
}

func (w *watcher) reportAll(events []byte) error {
	for len(events) > 0 {
		var event unix.InotifyEvent
		size, err := binary.Decode(events, binary.NativeEndian, &event)
		if err != nil {
			return io.ErrUnexpectedEOF
		}
		name := bytes.TrimRight(events[size:size+int(event.Len)], "\x00")
		events = events[size+int(event.Len):]
		if err := w.report(event, string(name)); err != nil {
			return err
		}
	}
	return nil
}

func (w *watcher) report(event unix.InotifyEvent, name string) error {
	has := func(mask uint32) bool { return event.Mask&mask != 0 }
	dir, known := w.dirs[event.Wd]
	full := path.Join(dir, name)
	placed := has(unix.IN_MOVED_TO) && event.Cookie == w.placing
	switch {
	case has(unix.IN_Q_OVERFLOW):
		return w.catchUp()
	case has(unix.IN_IGNORED):
		w.forget(event.Wd)
		return nil
	case !known || name == "" && dir != w.top: // its parent reports that
		return nil
	case has(unix.IN_MODIFY|unix.IN_ATTRIB) && w.isUnnamed(full):
		return nil
	case strings.HasPrefix(name, temporaryPrefix):
		if has(unix.IN_MOVED_FROM) {
			w.placing = event.Cookie
			w.isNew = strings.HasPrefix(name, newPrefix)
		}
		return nil
	case has(unix.IN_DELETE_SELF):
		return errors.Join(w.send(api.ChangeRemoved, full), errTopGone)
	case has(unix.IN_MOVE_SELF):
		return errors.Join(w.send(api.ChangeRenamed, full), errTopGone)
	case placed && w.isNew:
		return errors.Join(w.send(api.ChangeCreated, full), w.send(api.ChangeWritten, full))
	case placed, has(unix.IN_MODIFY):
		return w.send(api.ChangeWritten, full)
	case has(unix.IN_ATTRIB):
		return w.send(api.ChangeModeChanged, full)
	case has(unix.IN_DELETE):
		return w.send(api.ChangeRemoved, full)
	case has(unix.IN_MOVED_FROM):
		if has(unix.IN_ISDIR) {
			w.dropTree(full)
		}
		return w.send(api.ChangeRenamed, full)
	}
	return w.reportNew(full, has(unix.IN_ISDIR) && w.recursive)
}

// isUnnamed knows a file that has no name yet, which the kernel reports as # and its number.
func (w *watcher) isUnnamed(name string) bool {
	number, marked := strings.CutPrefix(path.Base(name), "#")
	if _, err := strconv.ParseUint(number, 10, 64); !marked || err != nil {
		return false
	}
	_, err := w.stat(name)
	return err != nil
}

// reportNew watches a directory before it reports it, so that a caller who hears of it misses nothing there.
func (w *watcher) reportNew(name string, watchIt bool) error {
	names := []string{name}
	foundBytes := 0
	found := func(inner string) {
		foundBytes += len(inner)
		if foundBytes <= maxFoundBytes {
			names = append(names, inner)
		}
	}
	if watchIt {
		if err := w.threads.walks.do(func() error { return w.add(name, found) }); err != nil {
			return err
		}
	}
	for _, name := range names {
		if err := w.send(api.ChangeCreated, name); err != nil {
			return err
		}
	}
	if foundBytes > maxFoundBytes {
		return w.send(api.ChangeOverflow, name)
	}
	return nil
}

// catchUp watches the directories that were made while the kernel dropped events.
func (w *watcher) catchUp() error {
	if err := w.threads.walks.do(func() error { return w.add(w.top, func(string) {}) }); err != nil {
		return err
	}
	return w.send(api.ChangeOverflow, w.top)
}

func (w *watcher) dropTree(top string) {
	for number, name := range w.dirs {
		if name == top || strings.HasPrefix(name, top+"/") {
			_, _, _ = unix.RawSyscall(unix.SYS_INOTIFY_RM_WATCH, uintptr(w.fd), uintptr(number), 0)
			w.forget(number)
		}
	}
}
