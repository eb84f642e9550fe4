package main

import (
	"errors"
	"os"
	"strings"
	"testing"
)

func TestANotebookIsSavedThroughALinkAndKeepsItsMode(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := errors.Join(os.MkdirAll("a/b", 0o755), os.WriteFile("a/old", nil, 0o600), os.Chmod("a/old", 0o662), os.Symlink("a/b", "dir"),
		os.Symlink("../old", "a/b/link"), os.Symlink("dir/link", "chain"), os.Symlink("a/new", "dangling"), os.Symlink("loop", "loop")); err != nil {
		t.Fatal(err)
	}
	for link, target := range map[string]string{"chain": "a/old", "dangling": "a/new"} {
		save, err := openOutput(nil, link)
		if err == nil {
			err = save(strings.NewReader("saved"))
		}
		_, notLink := os.Readlink(link)
		if content, _ := os.ReadFile(target); err != nil || notLink != nil || string(content) != "saved" {
			t.Errorf("%s: error %v, link %v, and %s holds %q", link, err, notLink, target, content)
		}
	}
	if info, err := os.Stat("a/old"); err != nil || info.Mode() != 0o662 {
		t.Errorf("the file is %v (%v), want its mode kept", info, err)
	}
	if _, err := openOutput(nil, "loop"); err == nil || !strings.Contains(err.Error(), "too many levels") {
		t.Errorf("a loop gave %v", err)
	}
}
