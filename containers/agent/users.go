package agent

import (
	"bytes"
	"cmp"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
)

const (
	passwdFile = "/etc/passwd"
	groupFile  = "/etc/group"
	// maxTableBytes holds ten thousand users. maxGroups is more than any image gives one.
	maxTableBytes = 1 << 20
	maxGroups     = 1024
)

// table is the text of /etc/passwd or /etc/group, which an image or root may have spoiled.
type table string

func readTable(name string) (table, error) {
	file, _, err := openRegular(name, "")
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxTableBytes))
	if len(text) == maxTableBytes { // a line that is cut short may name another id
		text = text[:bytes.LastIndexByte(text, '\n')+1]
	}
	return table(text), err
}

// row is one entry. Both files start with a name, a password and an id.
type row struct {
	name   string
	id     uint32
	fields []string
}

func parseID(text string) (uint32, bool) {
	id, err := strconv.ParseUint(text, 10, 32)
	return uint32(id), err == nil && id != math.MaxUint32 // to the kernel, that one means "no change"
}

// rows passes over what is not an entry.
func (t table) rows(yield func(row) bool) {
	for line := range strings.Lines(string(t)) {
		fields := strings.SplitN(strings.TrimRight(line, "\r\n"), ":", 7)
		if len(fields) < 3 || fields[0] == "" || fields[0][0] == '#' {
			continue
		}
		id, valid := parseID(fields[2])
		padded := append(fields, make([]string, 7-len(fields))...)
		if valid && !yield(row{fields[0], id, padded}) {
			return
		}
	}
}

// find looks for an id if key is a number, and else for a name.
func (t table) find(key string) (row, bool) {
	id, isID := parseID(key)
	for entry := range t.rows {
		if isID && entry.id == id || !isID && entry.name == key {
			return entry, true
		}
	}
	return row{}, false
}

// lookUp reads USER or USER:GROUP as Docker does: a number needs no entry.
func lookUp(text string, users, groups table) (link.User, error) {
	name, group, hasGroup := strings.Cut(text, ":")
	uid, isID := parseID(name)
	user := link.User{Name: name, Home: "/", UID: uid, GID: uid}
	entry, found := users.find(name)
	if found {
		gid, valid := parseID(entry.fields[3])
		if !valid {
			return user, api.Errorf(api.CodeInvalidRequest, "user: the sandbox's /etc/passwd gives %.64q no valid group", name)
		}
		user = link.User{Name: entry.name, Home: cmp.Or(entry.fields[5], "/"), UID: entry.id, GID: gid}
	}
	if !found && !isID {
		return user, api.Errorf(api.CodeInvalidRequest, "user: the sandbox's /etc/passwd has no user %.64q", name)
	}
	if hasGroup {
		return inGroup(user, group, groups)
	}
	for entry := range groups.rows {
		if slices.Contains(strings.Split(entry.fields[3], ","), user.Name) && len(user.Groups) < maxGroups {
			user.Groups = append(user.Groups, entry.id)
		}
	}
	return user, nil
}

func inGroup(user link.User, group string, groups table) (link.User, error) {
	gid, isID := parseID(group)
	entry, found := groups.find(group)
	switch {
	case isID:
		user.GID = gid
	case found:
		user.GID = entry.id
	default:
		return user, api.Errorf(api.CodeInvalidRequest, "user: the sandbox's /etc/group has no group %.64q", group)
	}
	return user, nil
}

// findUser takes a file that cannot be read for an empty one, in which only numbers are found.
func findUser(text string) (link.User, error) {
	users, _ := readTable(passwdFile)
	groups, _ := readTable(groupFile)
	user, err := lookUp(text, users, groups)
	if len(user.Name)+len(user.Home) > unix.PathMax || strings.ContainsRune(user.Name+user.Home, 0) {
		return user, api.Errorf(api.CodeInvalidRequest, "user: its entry in /etc/passwd is too long, or holds a NUL byte")
	}
	return user, err
}

func (a *agent) user(text string) (user link.User, err error) {
	a.threads.gate.do(func() { user, err = findUser(text) })
	return user, err
}
