//go:build integration

// Package promises_test holds today's programs to what each earlier release
// offered and stored. Each folder of testdata is one release, as its own programs
// described it. testdata/README.md says how to add one.
package promises_test

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

var (
	recording = flag.String("record", "", "first write the fixtures of the release `NAME`, from the programs under test")
	source    = flag.String("source", "../..", "the `DIR` with the source of the programs under test")
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// release is the folder of one release's fixtures.
type release string

// eachRelease runs check on every release. With -record it runs record and then
// check on that release alone, which shows that a release keeps its own promises.
func eachRelease(t *testing.T, record, check func(*testing.T, release)) {
	t.Parallel()
	if *recording != "" {
		recorded := release(filepath.Join("testdata", *recording))
		record(t, recorded)
		check(t, recorded)
		return
	}
	entries, err := os.ReadDir("testdata")
	rig.Check(t, err)
	entries = slices.DeleteFunc(entries, func(entry os.DirEntry) bool { return !entry.IsDir() })
	if len(entries) == 0 {
		t.Fatal("testdata holds no release")
	}
	for _, entry := range entries {
		t.Run(entry.Name(), func(t *testing.T) { check(t, release(filepath.Join("testdata", entry.Name()))) })
	}
}

func (r release) path(name string) string { return filepath.Join(string(r), name) }

func (r release) read(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(r.path(name))
	rig.Check(t, err)
	if len(content) == 0 {
		t.Fatalf("%s is empty", r.path(name))
	}
	return string(content)
}

func (r release) write(t *testing.T, name, content string) {
	t.Helper()
	rig.Check(t, os.WriteFile(r.path(name), []byte(content), 0o644))
}

// writeLines writes a listing, in order.
func (r release) writeLines(t *testing.T, name string, lines []string) {
	t.Helper()
	r.write(t, name, strings.Join(slices.Sorted(slices.Values(lines)), "\n")+"\n")
}

// wantLines fails the test for each line of a listing that is not among today's.
func (r release) wantLines(t *testing.T, name string, today []string) {
	t.Helper()
	for line := range strings.SplitSeq(strings.TrimSpace(r.read(t, name)), "\n") {
		if !slices.Contains(today, line) {
			t.Errorf("gone or changed: %s", line)
		}
	}
}

// writeRecords writes each record as a line of JSON.
func writeRecords[T any](t *testing.T, r release, name string, records []T) {
	t.Helper()
	var text strings.Builder
	for _, record := range records {
		rig.Check(t, json.NewEncoder(&text).Encode(record))
	}
	r.write(t, name, text.String())
}

// decodeLines reads a series of JSON values. Their numbers keep all of their digits.
func decodeLines[T any](t *testing.T, text string) []T {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var values []T
	for decoder.More() {
		var value T
		rig.Check(t, decoder.Decode(&value))
		values = append(values, value)
	}
	return values
}
