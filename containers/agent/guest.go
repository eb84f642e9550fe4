package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/sandboxd/sandboxd/containers/link"
)

// addGuest gives a disk the guest's name and home. An image that has that name keeps its own entry.
func addGuest(disk link.Disk) error {
	err := errors.Join(
		putFirst(passwdFile, fmt.Sprintf("%s:*:%d:%[2]d:%[1]s:%[3]s:/bin/bash\n", link.Guest, link.UID, link.GuestHome)),
		putFirst(groupFile, fmt.Sprintf("%s:x:%d:\n", link.Guest, link.UID)),
		addShadow(link.Guest),
	)
	if err != nil {
		return err
	}
	_, err = os.Lstat(link.GuestHome)
	missing := errors.Is(err, fs.ErrNotExist)
	if !missing && (disk.Readied || disk.Root) {
		return nil
	}
	if err := giveAway(link.GuestHome); err != nil || !disk.Root {
		return err
	}
	// Only a root sandbox can run commands as the image's own user of that name.
	user, err := findUser(link.Guest)
	if err != nil {
		return err
	}
	return os.Chown(link.GuestHome, int(user.UID), int(user.GID))
}

// putFirst adds the guest's line to a table that lacks its name. Of two names for one id, programs show the first.
func putFirst(name, line string) error {
	known, err := readTable(name)
	if err != nil {
		return err
	}
	if _, found := known.find(link.Guest); found {
		return nil
	}
	return replaceFile(name, line+string(known))
}
