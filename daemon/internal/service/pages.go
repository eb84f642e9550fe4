package service

import (
	"cmp"
	"encoding/base64"
	"strconv"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// Page selects a part of a listing.
type Page struct {
	// Limit is 1 or more.
	Limit int
	// Cursor is the last page's, and opaque to callers.
	Cursor string
}

var errCursor = api.Errorf(api.CodeInvalidRequest, "cursor: pass a next_cursor as it was given")

func cursorFor(after string) string { return base64.RawURLEncoding.EncodeToString([]byte(after)) }

func (p Page) after() (string, error) {
	if p.Limit < 1 {
		return "", api.Errorf(api.CodeInvalidRequest, "limit: must be 1 or more")
	}
	after, err := base64.RawURLEncoding.DecodeString(p.Cursor)
	if err != nil {
		return "", errCursor
	}
	return string(after), nil
}

// afterNumber is after for a listing that counts from 1.
func (p Page) afterNumber() (uint64, error) {
	after, err := p.after()
	if err != nil {
		return 0, err
	}
	number, err := strconv.ParseUint(cmp.Or(after, "0"), 10, 63)
	if err != nil {
		return 0, errCursor
	}
	return number, nil
}

// Filter narrows a listing of sandboxes or jobs.
type Filter struct {
	// Labels are KEY=VALUE, or KEY for any value. All must match.
	Labels []string
	// User, if set, is a user's name or uid, or key:NAME.
	User *string
}

func (f Filter) matcher() (func(owner policy.Owner, labels map[string]string) bool, error) {
	if f.User == nil {
		return func(_ policy.Owner, labels map[string]string) bool { return f.hasLabels(labels) }, nil
	}
	only, err := findUser(*f.User)
	return func(owner policy.Owner, labels map[string]string) bool {
		return owner.User() == only && f.hasLabels(labels)
	}, err
}

func (f Filter) hasLabels(labels map[string]string) bool {
	for _, selector := range f.Labels {
		key, want, exact := strings.Cut(selector, "=")
		value, found := labels[key]
		if !found || exact && value != want {
			return false
		}
	}
	return true
}

// findUser takes a key that has been removed too, since its things outlive it.
func findUser(name string) (policy.Owner, error) {
	if key, isKey := strings.CutPrefix(name, api.KeyUserPrefix); isKey && policy.ValidName(key) {
		return policy.Key(key).Owner(), nil
	}
	uid, err := config.UserID(name)
	if err != nil {
		return policy.Owner{}, api.Errorf(api.CodeInvalidRequest, "user: is neither a user's name nor a uid, nor key:NAME")
	}
	return policy.Owner{UID: uid}, nil
}
