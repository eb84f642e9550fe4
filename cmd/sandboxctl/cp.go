package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/hostfile"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/paths"
)

// place is a path in a sandbox or, with no sandbox, on the host.
type place struct{ sandbox, path string }

// parsePlace reads ID:PATH. As in scp, a slash before the first colon makes it a host path.
func parsePlace(word string) place {
	if id, rest, found := strings.Cut(word, ":"); found && id != "" && !strings.Contains(id, "/") {
		return place{id, cmp.Or(rest, ".")}
	}
	return place{path: word}
}

// expanded gives a place in a sandbox with a leading ~ replaced by the home.
func (p place) expanded(ctx context.Context, c *client.Client) (place, error) {
	name, err := paths.Expand(ctx, c, p.sandbox, p.path)
	return place{p.sandbox, name}, err
}

// destination applies cp's rules. found is the type of what is at target, or empty if nothing is.
func destination(source string, isTree bool, target string, found api.EntryType) (string, error) {
	name := path.Base(source)
	switch {
	case found == api.EntryDirectory && (name == "." || name == ".." || name == "/"):
		return target, nil
	case found == api.EntryDirectory, found == "" && !isTree && strings.HasSuffix(target, "/"):
		return strings.TrimSuffix(target, "/") + "/" + name, nil
	case found != "" && isTree:
		return "", fmt.Errorf("cannot copy the directory %q over %q, which is not one", source, target)
	}
	return target, nil
}

func cpCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use: "cp SOURCE TARGET", Short: "Copy a file or a directory into or out of a sandbox", Args: operands(2, 2),
		Long: `Copy a file or a directory into or out of a sandbox. One side is ID:PATH.

As with cp -r, a TARGET that is a directory gets the source under its own name,
and SOURCE/. stands for a directory's contents.`,
		Example: "  sandboxctl cp src/. build:\n  sandboxctl cp build:dist/app.tar .",
	}
	user := addAsFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c := g.client().As(*user)
		switch from, to := parsePlace(args[0]), parsePlace(args[1]); {
		case (from.sandbox == "") == (to.sandbox == ""):
			return misuse(cmd, "exactly one side must be ID:PATH, and a host path with a colon starts with ./")
		case from.sandbox == "":
			return copyIn(cmd.Context(), c, from.path, to, cmd.ErrOrStderr())
		default:
			return copyOut(cmd.Context(), c, from, to.path, cmd.ErrOrStderr())
		}
	}
	return cmd
}

func copyIn(ctx context.Context, c *client.Client, source string, to place, stderr io.Writer) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if to, err = to.expanded(ctx, c); err != nil {
		return err
	}
	found, err := paths.Stat(ctx, c, to.sandbox, to.path)
	if err != nil && api.CodeOf(err) != api.CodeFileNotFound {
		return err
	}
	if to.path, err = destination(source, info.IsDir(), to.path, found.Type); err != nil {
		return err
	}
	if info.IsDir() {
		return uploadTree(ctx, c, source, to, stderr)
	}
	_, err = withProgress(stderr, file, info.Size(), func(content io.Reader) (api.Entry, error) {
		return c.WriteFile(ctx, to.sandbox, to.path, fmt.Sprintf("%04o", info.Mode().Perm()), content)
	})
	return err
}

// uploadTree copies the contents of a host directory.
func uploadTree(ctx context.Context, c *client.Client, dir string, to place, stderr io.Writer) error {
	skipped, err := client.PackDir(dir, func(archive io.Reader) error {
		unpacked, err := withProgress(stderr, archive, 0, func(archive io.Reader) (api.Unpacked, error) {
			return c.WriteArchive(ctx, to.sandbox, to.path, archive)
		})
		warnSkipped(stderr, unpacked.Skipped)
		return err
	})
	warnSkipped(stderr, skipped)
	return err
}

// hostType says what a copy would meet at a host path. It refuses a link, which
// an earlier copy from a sandbox may have left there to lead this one astray.
func hostType(name string) (api.EntryType, error) {
	switch info, err := os.Lstat(name); {
	case errors.Is(err, fs.ErrNotExist):
		return "", nil
	case err != nil:
		return "", err
	case info.IsDir():
		return api.EntryDirectory, nil
	case info.Mode().IsRegular():
		return api.EntryFile, nil
	case info.Mode().Type() == fs.ModeSymlink:
		return "", fmt.Errorf("%q is a symbolic link, which a copy does not write through; name what it leads to", name)
	}
	return "", fmt.Errorf("%q is neither a file nor a directory; to stream a file, use `sandboxctl file cat ID:PATH`", name)
}

func copyOut(ctx context.Context, c *client.Client, from place, target string, stderr io.Writer) error {
	typed := from.path
	from, err := from.expanded(ctx, c)
	if err != nil {
		return err
	}
	if path.Base(from.path) != path.Base(typed) { // a home itself, whose name the sandbox chose
		from.path += "/."
	}
	entry, err := paths.Stat(ctx, c, from.sandbox, from.path)
	if err != nil {
		return err
	}
	found, err := hostType(target)
	if err != nil {
		return err
	}
	// The name comes from the command line, never from the sandbox's reply.
	if target, err = destination(from.path, entry.Type == api.EntryDirectory, target, found); err != nil {
		return err
	}
	if _, err := hostType(target); err != nil {
		return err
	}
	if entry.Type == api.EntryDirectory {
		archive, err := c.ReadArchive(ctx, from.sandbox, from.path)
		if err != nil {
			return err
		}
		defer archive.Close()
		return unpackTree(target, archive, stderr)
	}

	content, err := c.ReadFile(ctx, from.sandbox, from.path, client.ReadOptions{})
	if err != nil {
		return err
	}
	defer content.Close()
	dir, name := path.Split(target)
	root, err := hostfile.MakeRoot(cmp.Or(dir, "."))
	if err != nil {
		return err
	}
	defer root.Close()
	_, err = withProgress(stderr, content, entry.Size, func(content io.Reader) (int64, error) {
		return hostfile.Replace(root, name, hostfile.Permissions(entry), content)
	})
	return err
}

// unpackTree writes a tar's entries under a host directory, and nowhere else.
func unpackTree(dir string, archive io.Reader, stderr io.Writer) error {
	unpacked, err := withProgress(stderr, archive, 0, func(archive io.Reader) (api.Unpacked, error) { return client.UnpackDir(dir, archive) })
	warnSkipped(stderr, unpacked.Skipped)
	return err
}

// warnSkipped names what a copy left out.
func warnSkipped(stderr io.Writer, names []string) {
	for _, name := range names {
		display.Warn(stderr, "skipped %s: only files, directories and links are copied", name)
	}
}
