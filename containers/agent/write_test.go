package agent

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func TestWithoutUnnamedFilesAWriteIsStillWholeOrNothing(t *testing.T) {
	unsupported := func(string) (*os.File, error) { return nil, &os.PathError{Op: "open", Err: unix.EOPNOTSUPP} }
	for failure, want := range map[error]string{nil: "new", io.ErrUnexpectedEOF: "old"} {
		dir := t.TempDir()
		name := filepath.Join(dir, "file")
		check(t, os.WriteFile(name, []byte("old"), 0o600))
		check(t, os.Chmod(name, 0o750))
		wantContent := func(want string) {
			if content, err := os.ReadFile(name); string(content) != want {
				t.Errorf("the file holds %q, %v; want %q", content, err, want)
			}
		}

		file, err := stage(name, nil, unsupported)
		check(t, err)
		_, err = file.WriteString("new")
		check(t, err)
		wantContent("old")
		if err := file.finish(failure); !errors.Is(err, failure) {
			t.Errorf("finish(%v) = %v", failure, err)
		}

		wantContent(want)
		entries, err := os.ReadDir(dir)
		check(t, err)
		info, err := os.Stat(name)
		check(t, err)
		if len(entries) != 1 || info.Mode() != 0o750 {
			t.Errorf("the directory holds %v, and the file's mode is %v", entries, info.Mode())
		}
	}
}
