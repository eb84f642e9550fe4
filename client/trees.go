package client

import (
	"bufio"
	"context"
	"io"
	"os"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client/tree"
)

const treeBuffer = 128 << 10

// PackDir streams the contents of a host directory to send, as tar. It follows
// no link, and returns the sockets, FIFOs and devices that it left out.
func PackDir(dir string, send func(archive io.Reader) error) (skipped []string, err error) {
	root, err := os.OpenRoot(dir + "/") // the slash refuses a FIFO, where an open would wait
	if err != nil {
		return nil, err
	}
	defer root.Close()
	reader, writer := io.Pipe()
	packed := make(chan struct{})
	go func() {
		defer close(packed)
		out := bufio.NewWriterSize(writer, treeBuffer)
		var err error
		if skipped, err = tree.PackSparse(out, root); err == nil {
			err = out.Flush()
		}
		writer.CloseWithError(err)
	}()
	err = send(reader)
	_ = reader.Close()
	<-packed
	return skipped, err
}

// UnpackDir unpacks a tar into a host directory, which it makes if need be.
// Whatever the archive holds, nothing outside dir is changed, and no device,
// setuid or setgid file is made. Symbolic links are made as they are, wherever they point.
// Blocks of zeros become holes, and the files and directories that are there keep their permissions.
func UnpackDir(dir string, archive io.Reader) (unpacked api.Unpacked, err error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return unpacked, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return unpacked, err
	}
	defer root.Close()
	buffered := bufio.NewReaderSize(archive, treeBuffer)
	if unpacked.Entries, unpacked.Skipped, err = tree.UnpackOnHost(buffered, root); err == nil {
		_, err = io.Copy(io.Discard, buffered) // a transfer can still fail at its very end
	}
	return unpacked, err
}

// Upload copies the contents of a host directory into a directory in a sandbox.
func (c *Client) Upload(ctx context.Context, id, hostDir, path string) (unpacked api.Unpacked, err error) {
	skipped, err := PackDir(hostDir, func(archive io.Reader) (err error) {
		unpacked, err = c.WriteArchive(ctx, id, path, archive)
		return err
	})
	unpacked.Skipped = append(unpacked.Skipped, skipped...)
	return unpacked, err
}

// Download copies the contents of a directory in a sandbox into a host directory, as [UnpackDir] does.
func (c *Client) Download(ctx context.Context, id, path, hostDir string) (api.Unpacked, error) {
	archive, err := c.ReadArchive(ctx, id, path)
	if err != nil {
		return api.Unpacked{}, err
	}
	defer archive.Close()
	return UnpackDir(hostDir, archive)
}
