package tree

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"math"
	"path"
	"path/filepath"
	"strings"
)

// ErrInvalid means that a stream is not a tar archive that can be unpacked safely.
var ErrInvalid = errors.New("invalid tar archive")

// endless makes a stream that ends before the archive's end marker an error.
// archive/tar alone takes one that was cut between two entries for whole.
type endless struct{ io.Reader }

func (e endless) Read(p []byte) (int, error) {
	n, err := e.Reader.Read(p)
	switch {
	case err != io.EOF: //nolint:errorlint // A Reader returns it bare.
		return n, err
	case n > 0:
		return n, nil
	}
	return 0, io.ErrUnexpectedEOF
}

// Survey checks a tar stream without unpacking it. It returns the sum of its
// files' sizes, and the names that Unpack would skip. reserve, if not nil,
// is asked for the memory that its headers take, as longer ones come.
func Survey(r io.Reader, reserve func(bytes int64) error) (contentBytes int64, skipped []string, err error) {
	var left skipList
	err = walk(r, reserve, func(header *tar.Header, _ content) error {
		switch header.Typeflag {
		case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
			contentBytes += min(header.Size, math.MaxInt64-contentBytes) // a sparse file may claim any size
		case tar.TypeDir, tar.TypeSymlink, tar.TypeLink:
		default:
			left.add(header.Name)
		}
		return nil
	})
	return contentBytes, left.report(), err
}

// DataBytes returns how much of a tar stream's files Unpack would write, which leaves out holes and blocks of zeros.
func DataBytes(r io.Reader, reserve func(bytes int64) error) (int64, error) {
	var written counter
	buffer := make([]byte, bufferBytes)
	err := walk(r, reserve, func(header *tar.Header, content content) (err error) {
		if isFile(header) {
			_, err = content.writeTo(&written, buffer)
		}
		return err
	})
	return int64(written), err
}

type counter int64

func (c *counter) WriteAt(p []byte, _ int64) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

func isFile(header *tar.Header) bool {
	return header.Typeflag == tar.TypeReg || header.Typeflag == tar.TypeGNUSparse || header.Typeflag == tar.TypeCont
}

// walk calls visit for each entry of a tar stream, with the entry's name made
// relative and clean. It fails on a name that leads out of the archive's root.
func walk(r io.Reader, reserve func(int64) error, visit func(*tar.Header, content) error) error {
	stream := &tap{source: endless{r}, reserve: reserve}
	in := tar.NewReader(stream)
	for {
		header, err := stream.next(in)
		if err == io.EOF { //nolint:errorlint // A wrapped one is a broken source, not the end marker.
			return nil
		} else if err != nil {
			return invalid(err)
		}
		if header.Typeflag == tar.TypeXGlobalHeader {
			continue
		}
		if header.Name, err = local(header.Name); err != nil {
			return err
		}
		if header.Typeflag == tar.TypeLink {
			if header.Linkname, err = local(header.Linkname); err != nil {
				return err
			}
		}
		content, err := stream.content(header, in)
		if err != nil {
			return invalid(err)
		}
		if err := visit(header, content); err != nil {
			return invalid(err)
		}
		// Or the tap would take what is left for a part of the next header.
		if _, err := io.Copy(io.Discard, content.data); err != nil {
			return invalid(err)
		}
	}
}

func invalid(err error) error {
	if errors.Is(err, tar.ErrHeader) || errors.Is(err, tar.ErrFieldTooLong) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: it is cut short, damaged or of another format (%w)", ErrInvalid, err)
	}
	return err
}

// local drops a leading slash, as tar does.
func local(name string) (string, error) {
	if len(name) > MaxPathBytes {
		return "", fmt.Errorf("%w: a name is longer than %d bytes", ErrInvalid, MaxPathBytes)
	}
	clean := path.Clean(strings.TrimLeft(name, "/"))
	if !filepath.IsLocal(clean) {
		return "", fmt.Errorf("%w: the entry %q leads out of the target directory", ErrInvalid, name)
	}
	return clean, nil
}
