package main

import (
	"bytes"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
)

// user stands for a row of a real backend's database.
type user struct {
	Name      string   `json:"name"`
	Token     string   `json:"token"`
	Notebooks []string `json:"notebooks"`
}

func (u user) owns(notebook string) bool {
	return slices.ContainsFunc(u.Notebooks, func(own string) bool { return strings.EqualFold(own, notebook) })
}

func loadUsers(path string) (users []user, err error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(bytes.TrimPrefix(content, []byte("\uFEFF")), &users); err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	if slices.ContainsFunc(users, func(u user) bool { return u.Name == "" || u.Token == "" }) {
		return nil, fmt.Errorf("read %s: every user needs a name and a token", path)
	}
	return users, nil
}

// signedIn finds the user whose bearer token a request has.
func signedIn(users []user, r *http.Request) (user, bool) {
	for _, u := range users {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+u.Token)) == 1 {
			return u, true
		}
	}
	return user{}, false
}
