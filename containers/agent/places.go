package agent

import (
	"bufio"
	"io"
	"os"

	"github.com/sandboxd/sandboxd/client/tree"
	"github.com/sandboxd/sandboxd/containers/link"
)

// A template is the whole filesystem, so these go through the gate, which Landlock does not bind.

func (a *agent) packPlace(dir string, stream *link.Stream) (skipped []string, err error) {
	a.reshaping.Lock()
	defer a.reshaping.Unlock()
	a.threads.gate.do(func() { err = packWhole(dir, untilAbandoned(stream)) })
	if err != nil {
		return nil, err
	}
	return []string{}, stream.CloseWrite()
}

func packWhole(dir string, to io.Writer) error {
	root, err := os.OpenRoot(dir + "/")
	if err != nil {
		return err
	}
	defer root.Close()
	out := bufio.NewWriterSize(to, link.ChunkBytes)
	if err := (tree.Whole{KeepHoles: true}).Pack(out, root); err != nil {
		return err
	}
	return out.Flush()
}

func (a *agent) restore(request link.Request, stream *link.Stream) (entries int64, err error) {
	a.threads.gate.do(func() {
		if request.Replace {
			empty(request.Path)
		}
		entries, err = unpackWhole(request.Path, stream)
	})
	return entries, err
}

// empty leaves what it may not remove, such as a mount. If that is in the way, the unpacking says so.
func empty(dir string) {
	entries, _ := os.ReadDir(dir + "/")
	for _, entry := range entries {
		_ = os.RemoveAll(dir + "/" + entry.Name())
	}
}

func unpackWhole(dir string, archive io.Reader) (entries int64, err error) {
	root, err := makeRoot(dir)
	if err != nil {
		return 0, err
	}
	defer root.Close()
	entries, err = tree.UnpackWhole(archive, root)
	if err != nil {
		return entries, err
	}
	_, err = io.Copy(io.Discard, archive) // up to the sender's word that it is whole
	return entries, err
}
