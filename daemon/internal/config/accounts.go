package config

import (
	"os/user"
	"strconv"

	"github.com/sandboxd/sandboxd/daemon/internal/document"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// ids looks up users or groups. One that is unknown matches nobody, and only
// warns: an account that was deleted must not keep the service from starting.
func ids(at document.Place, names []string, lookup func(string) (uint32, error)) (found []uint32) {
	for i, name := range names {
		if id, err := lookup(name); err == nil {
			found = append(found, id)
		} else {
			at.Item(i).Warn("%q is not in /etc/passwd or /etc/group and matches nobody; for a directory account, give its number", name)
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

// UserName returns a user's name, or # and the uid of one who has none, or key:NAME.
func UserName(owner policy.Owner) string {
	id := owner.UserID()
	if owner.Key != "" {
		return id
	}
	if account, err := user.LookupId(id); err == nil {
		return account.Username
	}
	return "#" + id
}

func groupID(name string) (uint32, error) {
	if group, err := user.LookupGroup(name); err == nil {
		name = group.Gid
	}
	return parseID(name)
}

// audience reads users, groups and keys. One with nothing after it admits nobody, as an empty list does.
func audience(at document.Place, users, groups, keys []string) policy.Audience {
	return policy.Audience{
		Restricted: users != nil || groups != nil || keys != nil,
		Keys:       keys,
		Users:      ids(at.At("users"), users, UserID),
		Groups:     ids(at.At("groups"), groups, groupID),
	}
}
