package meter

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/moby/sys/mountinfo"

	"github.com/sandboxd/sandboxd/client/tree"
	"github.com/sandboxd/sandboxd/containers/link"
)

// untilDone is a stream that takes nothing more once the daemon has abandoned it.
type untilDone struct {
	ctx context.Context
	*link.Stream
}

func (u untilDone) Write(p []byte) (int, error) {
	if err := u.ctx.Err(); err != nil {
		return 0, err
	}
	return u.Stream.Write(p)
}

// sendDifferences packs either the files with large holes or all else, and returns a word for the former if it passed any over.
func sendDifferences(container link.Metered, largeHoles bool, stream untilDone) (skipped []string, err error) {
	root, err := os.OpenRoot(fmt.Sprintf("/proc/%d/root", container.PID))
	if err != nil {
		return nil, err
	}
	defer root.Close()
	base, err := os.OpenRoot(fmt.Sprintf("/proc/%d/root", container.BasePID))
	if err != nil {
		return nil, err
	}
	defer base.Close()
	mounted, err := mountPoints(container.PID, container.BasePID)
	uid, uidErr := rootID(container.PID, "uid_map")
	gid, gidErr := rootID(container.PID, "gid_map")
	if err := cmp.Or(err, uidErr, gidErr); err != nil {
		return nil, err
	}

	skipped = []string{}
	how := tree.Whole{
		Base: base, FilesOnly: largeHoles, KeepHoles: largeHoles, RootUID: uid, RootGID: gid,
		Ignore: func(name string) bool { return mounted[name] },
		Drop: func(info fs.FileInfo) bool {
			holed := info.Size()-info.Sys().(*syscall.Stat_t).Blocks*512 >= link.LargeHoleBytes
			if holed && !largeHoles {
				skipped = []string{"files with large holes"}
			}
			return holed != largeHoles
		},
	}
	out := bufio.NewWriterSize(stream, link.ChunkBytes)
	if err := how.Pack(out, root); err != nil {
		return nil, withoutName(err)
	}
	return skipped, errors.Join(out.Flush(), stream.CloseWrite())
}

func withoutName(err error) error {
	if named, ok := errors.AsType[*fs.PathError](err); ok {
		return withoutName(named.Err)
	}
	return err
}

// mountPoints returns where any of the processes has a mount, with no leading slash.
func mountPoints(pids ...int) (map[string]bool, error) {
	points := map[string]bool{}
	for _, pid := range pids {
		mounts, err := mountTable(pid)
		if err != nil {
			return nil, err
		}
		for _, mount := range mounts {
			points[strings.TrimPrefix(mount.Mountpoint, "/")] = true
		}
	}
	return points, nil
}

func mountTable(pid int) ([]*mountinfo.Info, error) {
	table, err := os.Open(fmt.Sprintf("/proc/%d/mountinfo", pid))
	if err != nil {
		return nil, err
	}
	defer table.Close()
	mounts, err := mountinfo.GetMountsFromReader(table, nil)
	if err != nil {
		return nil, errors.New("a container's table of mounts cannot be read")
	}
	return mounts, nil
}

// rootID returns the host's id for a process's root, which is 0 unless the engine remaps users.
func rootID(pid int, table string) (id int, err error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, table))
	if errors.Is(err, fs.ErrNotExist) { // a kernel without user namespaces
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	_, err = fmt.Sscan(string(text), new(int), &id)
	return id, err
}
