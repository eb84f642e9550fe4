package notebook

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/hostfile"
)

// openOutput finds out before any cell runs whether the result will have a place.
func openOutput(stdout io.Writer, name string) (save func(io.Reader) error, err error) {
	if name == "-" {
		return func(content io.Reader) error {
			_, err := io.Copy(stdout, content)
			return err
		}, nil
	}
	old, err := os.Stat(name)
	if strings.HasSuffix(name, "/") || err == nil && !old.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a file", name)
	}
	name, err = hostfile.FollowLinks(name)
	if err != nil {
		return nil, err
	}
	dir, base := filepath.Split(name)
	root, err := hostfile.MakeRoot(cmp.Or(dir, "."))
	if err != nil {
		return nil, err
	}
	probe, err := os.CreateTemp(root.Name(), ".sandboxctl-")
	if err != nil {
		return nil, fmt.Errorf("cannot write in %s: %w", root.Name(), errors.Unwrap(err))
	}
	if err := errors.Join(probe.Close(), os.Remove(probe.Name())); err != nil {
		return nil, err
	}
	return func(content io.Reader) error {
		_, err := hostfile.Replace(root, base, 0o666, content)
		return err
	}, nil
}
