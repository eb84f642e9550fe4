package agent

import (
	"bufio"
	"encoding/json"
	"io"
	"os"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client/tree"
	"github.com/sandboxd/sandboxd/containers/link"
)

func (a files) pack(dir string, sparse bool, stream *link.Stream) (skipped []string, err error) {
	pack := tree.Pack
	if sparse {
		pack = tree.PackSparse
	}
	err = a.threads.bulk.do(func() error {
		// The slash makes the kernel refuse a FIFO, where an open would wait.
		root, err := os.OpenRoot(dir + "/")
		if err != nil {
			return err
		}
		defer root.Close()
		if err := stream.SendJSON(link.KindReply, done{}); err != nil {
			return err
		}
		out := bufio.NewWriterSize(untilAbandoned(stream), link.ChunkBytes)
		if skipped, err = pack(out, root); err != nil {
			return err
		}
		if err := out.Flush(); err != nil {
			return err
		}
		return stream.CloseWrite()
	})
	return fitted(skipped), err
}

func (a files) unpack(dir string, stream *link.Stream) (result api.Unpacked, err error) {
	err = a.threads.bulk.do(func() (err error) {
		result, err = unpackInto(a.kernel, dir, stream)
		return err
	})
	return result, err
}

// makeRoot opens a directory, which it makes if need be.
func makeRoot(dir string) (*os.Root, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	return os.OpenRoot(dir + "/")
}

func unpackInto(k kernel, dir string, archive io.Reader) (api.Unpacked, error) {
	root, err := makeRoot(dir)
	if err != nil {
		return api.Unpacked{}, err
	}
	defer root.Close()
	entries, skipped, err := k.unpack(archive, root)
	if err != nil {
		return api.Unpacked{}, err
	}
	// Wait for the end frame: the daemon sends it only after its own checksums pass.
	_, err = io.Copy(io.Discard, archive)
	return api.Unpacked{Entries: entries, Skipped: fitted(skipped)}, err
}

// fitted shortens the names that JSON would make too long for their share of a reply.
func fitted(names []string) []string {
	for i, name := range names {
		share := (link.MaxReplyBytes - 1<<10) / len(names)
		if encoded, _ := json.Marshal(name); len(encoded) >= share { // a string always encodes
			names[i] = name[:share/6-1] // one byte takes six at most
		}
	}
	return names
}
