package templates

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/store"
)

var work = Key{UID: 1000, Tenant: "ann", Name: "work"}

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string) *Store {
	s, err := Open(dir, Options{Budget: fair.NewBudget(func() fair.Limits { return fair.Limits{} })})
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func readFirstPart(s *Store) (content []byte, err error) {
	source, err := s.Use(work)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	err = source.Read(work.Owner(), source.Parts[0], func(archive io.Reader) (err error) {
		content, err = io.ReadAll(archive)
		return err
	})
	return content, err
}

func TestVersionOneIsStillRead(t *testing.T) {
	dir := t.TempDir()
	template, templateErr := os.ReadFile("testdata/v1-template.json")
	rescue, rescueErr := os.ReadFile("testdata/v1-rescue.json")
	db, err := store.Open(dir+"/templates.db", "1", "templates", "rescues")
	check(t, err, templateErr, rescueErr)
	const part = "\x28\xb5\x2f\xfd\x04\x58\x21\x00\x00data\xa3\x1d\x2d\x55"
	check(t, db.Update(func(tx *bolt.Tx) error {
		return errors.Join(tx.Bucket([]byte("templates")).Put([]byte("0000001000\x00ann\x00work"), template), tx.Bucket([]byte("rescues")).Put([]byte("sb-2"), rescue))
	}), db.Close(), os.Mkdir(dir+"/templates", 0o700), os.WriteFile(dir+"/templates/part-1", []byte(part), 0o600))

	s := open(t, dir)

	record, err := s.Get(work)
	rescues, rescuesErr := s.Rescues()
	content, readErr := readFirstPart(s)
	check(t, err, rescuesErr, readErr)
	for stored, read := range map[string]any{string(template): record, string(rescue): rescues[0]} {
		if again, _ := json.Marshal(read); string(again) != strings.TrimSpace(stored) {
			t.Errorf("read %s\nfrom %s", again, stored)
		}
	}
	if string(content) != "data" || !s.Needs("first") || !s.Needs("older") || !s.Needs("sha256:base") || s.usage.all != 70000 {
		t.Errorf("the part holds %q, and the store needs %v and uses %d", content, s.uses, s.usage.all)
	}
}

func draftOf(t *testing.T, s *Store, content []byte) *Draft {
	draft, err := s.Begin(t.Context(), work, Room{})
	check(t, err, draft.Pack(Part{Path: "/workspace", Replace: true}, bytes.NewReader(content)))
	return draft
}

func TestACrashBeforeTheCommitLeavesTheOldTemplateAlone(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	old := bytes.Repeat([]byte("old"), 1000)
	draft := draftOf(t, s, old)
	_, err := draft.Commit(Saved{})
	draft.Close()
	draftOf(t, s, bytes.Repeat([]byte("new"), 1000))
	check(t, err, s.Close())

	s = open(t, dir)

	content, err := readFirstPart(s)
	files, listErr := os.ReadDir(s.dir)
	if check(t, err, listErr); !bytes.Equal(content, old) || len(files) != 1 {
		t.Errorf("the template holds %.9q, in %v", content, files)
	}
}

func TestADamagedPartIsNeverPassedOffAsWhole(t *testing.T) {
	s := open(t, t.TempDir())
	draft := draftOf(t, s, bytes.Repeat([]byte("content"), 1000))
	record, err := draft.Commit(Saved{})
	draft.Close()
	name := s.dir + "/" + record.Parts[0].File
	whole, readErr := os.ReadFile(name)
	check(t, err, readErr)
	flipped := bytes.Clone(whole)
	flipped[len(flipped)-8]++
	for _, damaged := range [][]byte{nil, whole[:len(whole)-1], flipped} {
		check(t, os.WriteFile(name, damaged, 0o600))
		if _, err := readFirstPart(s); api.CodeOf(err) != api.CodeStoreUnavailable {
			t.Errorf("with %d of %d bytes: %v", len(damaged), len(whole), err)
		}
	}
}
