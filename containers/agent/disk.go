package agent

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
)

// readyDisk makes an image's own root fit to work in, and then gives up what the policy does not grant.
func (a *agent) readyDisk(disk link.Disk, report *link.Report) error {
	err := errors.Join(
		os.MkdirAll("/etc", 0o755),
		a.writeNetworkFiles(),
		addEntries(passwdFile, "root:*:0:0:root:/root:/bin/sh", fmt.Sprintf("sandbox:*:%d:%[1]d:sandbox:%s:/bin/sh", link.UID, link.Home)),
		addEntries(groupFile, "root:x:0:", fmt.Sprintf("sandbox:x:%d:", link.UID)),
		os.MkdirAll("/tmp", 0o755),
		os.Chmod("/tmp", 0o777|fs.ModeSticky),
		syscall.Setgroups(nil), // Docker gives root the image's, such as disk and wheel
	)
	if err == nil && disk.Guest {
		err = addGuest(disk)
	}
	if err == nil && disk.HardBytes > 0 {
		report.Quota, err = a.probeQuota(disk.HardBytes)
	}
	if err != nil {
		return err
	}
	switch {
	case disk.Root && disk.Readied:
		return nil
	case disk.Root:
		return readyForRoot(a.site.Program)
	case !disk.Readied:
		if err := errors.Join(giveAway(link.Home), giveAway(link.Workspace)); err != nil {
			return err
		}
	}
	if _, err := os.Lstat(disk.Workdir); errors.Is(err, fs.ErrNotExist) && filepath.IsAbs(disk.Workdir) {
		_ = giveAway(disk.Workdir) // a failure shows if commands are to start there
	}
	return shedRoot(link.UID, link.UID)
}

func (a *agent) writeNetworkFiles() error {
	if a.site.MountsNetworkFiles {
		return nil
	}
	return errors.Join(replaceFile("/etc/hosts", link.HostsFile), replaceFile("/etc/resolv.conf", link.ResolverFile))
}

// replaceFile writes through no link.
func replaceFile(name, content string) error {
	if err := os.RemoveAll(name); err != nil {
		return err
	}
	return os.WriteFile(name, []byte(content), 0o644)
}

// addEntries gives a table each line whose id it lacks.
func addEntries(name string, lines ...string) error {
	known, err := readTable(name)
	if err != nil { // it is missing, or is no file
		if err := replaceFile(name, ""); err != nil {
			return err
		}
	}
	added := known.lacking(lines)
	if added == "" {
		return nil
	}
	return appendTo(name, added)
}

// addShadow gives a user an entry with no password, if the image keeps such a file. Without one, su refuses the user.
func addShadow(user string) error {
	const shadowFile = "/etc/shadow"
	known, _ := readTable(shadowFile)
	if !strings.HasSuffix(string(known), "\n") || strings.Contains("\n"+string(known), "\n"+user+":") {
		return nil
	}
	return appendTo(shadowFile, user+":*:::::::\n")
}

func appendTo(name, added string) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(added)
	return errors.Join(err, file.Close())
}

// lacking returns the text to append, so that each of the lines' ids has an entry.
func (t table) lacking(lines []string) (added string) {
	for _, line := range lines {
		fields := strings.Split(line, ":")
		if _, found := t.find(fields[2]); found {
			continue
		}
		if _, taken := t.find(fields[0]); taken {
			added += "sandboxd-"
		}
		added += line + "\n"
	}
	if added != "" && t != "" && !strings.HasSuffix(string(t), "\n") {
		return "\n" + added
	}
	return added
}

// giveAway makes a directory, which may be a link to one, and all in it the sandbox user's. It follows no other link.
func giveAway(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return filepath.WalkDir(dir+"/", func(name string, _ fs.DirEntry, err error) error {
		var stat unix.Stat_t
		// A change copies the file out of the image, so none is made that is not needed.
		if err != nil || unix.Lstat(name, &stat) == nil && stat.Uid == link.UID {
			return err
		}
		return os.Lchown(name, link.UID, link.UID)
	})
}

func readyForRoot(agentPath string) error {
	if err := errors.Join(os.MkdirAll("/root", 0o700), os.MkdirAll(link.Workspace, 0o755)); err != nil {
		return err
	}
	// An image's own user of that name keeps its home.
	if user, _ := findUser(api.UserSandbox); user.UID == link.UID {
		if err := errors.Join(giveAway(link.Home), addShadow(api.UserSandbox)); err != nil {
			return err
		}
	}
	// git refuses a repository in another user's directory. What the image has put there stays as it is.
	if isEmpty(link.Workspace) {
		if err := errors.Join(os.Chown(link.Workspace, 0, link.UID), os.Chmod(link.Workspace, 0o775)); err != nil {
			return err
		}
	}
	// An image that has something else there keeps it.
	_ = os.MkdirAll(filepath.Dir(sudoPath), 0o755)
	_ = os.Symlink(agentPath, sudoPath)
	return nil
}

func isEmpty(name string) bool {
	dir, err := os.Open(name)
	if err != nil {
		return false
	}
	defer dir.Close()
	_, err = dir.Readdirnames(1)
	return errors.Is(err, io.EOF)
}
