package service

import (
	"cmp"
	"encoding/base64"
	"strconv"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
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
	// User, if set, is a user's name or uid.
	User *string
}

func (f Filter) matcher() (func(uid uint32, labels map[string]string) bool, error) {
	if f.User == nil {
		return func(_ uint32, labels map[string]string) bool { return f.hasLabels(labels) }, nil
	}
	only, err := userID(*f.User)
	return func(uid uint32, labels map[string]string) bool { return uid == only && f.hasLabels(labels) }, err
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

func userID(name string) (uint32, error) {
	uid, err := config.UserID(name)
	if err != nil {
		return 0, api.Errorf(api.CodeInvalidRequest, "user: is neither a user's name nor a uid")
	}
	return uid, nil
}
