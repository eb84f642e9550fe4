package config

import (
	"fmt"
	"os/user"
	"strconv"
)

// ids looks up users or groups. One that is unknown matches nobody, and only
// warns: an account that was deleted must not keep the service from starting.
func (p place) ids(names []string, lookup func(string) (uint32, error)) (found []uint32) {
	for i, name := range names {
		if id, err := lookup(name); err == nil {
			found = append(found, id)
		} else {
			text := fmt.Sprintf("%s: %q is not in /etc/passwd or /etc/group and matches nobody; for a directory account, give its number", p.key, name)
			*p.notes = append(*p.notes, note{line: p.item(i).line, text: text})
		}
	}
	return found
}

func parseID(text string) (uint32, error) {
	id, err := strconv.ParseUint(text, 10, 32)
	return uint32(id), err
}

// UserID finds a user by name or number.
func UserID(name string) (uint32, error) {
	if account, err := user.Lookup(name); err == nil {
		name = account.Uid
	}
	return parseID(name)
}

func groupID(name string) (uint32, error) {
	if group, err := user.LookupGroup(name); err == nil {
		name = group.Gid
	}
	return parseID(name)
}
