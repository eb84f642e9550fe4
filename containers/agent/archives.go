package agent

import (
	"bufio"
	"io"
	"os"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client/tree"
	"github.com/sandboxd/sandboxd/containers/link"
)

func (a *agent) pack(dir string, sparse bool, stream *link.Stream) (skipped []string, err error) {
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
	return skipped, err
}

func (a *agent) unpack(dir string, stream *link.Stream) (result api.Unpacked, err error) {
	err = a.threads.bulk.do(func() error {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		root, err := os.OpenRoot(dir + "/")
		if err != nil {
			return err
		}
		defer root.Close()
		if result.Entries, result.Skipped, err = tree.Unpack(stream, root); err != nil {
			return err
		}
		// Wait for the end frame: the daemon sends it only after its own checksums pass.
		_, err = io.Copy(io.Discard, stream)
		return err
	})
	return result, err
}
