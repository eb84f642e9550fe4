package tree

import (
	"bytes"
	"io"
	"os"
	"syscall"
)

// blockBytes is the page of a sandbox's files, and the block of most disks.
const blockBytes = 4096

// Inherit gives file the permissions of the regular file at name, which it is to replace, and says whether there is one.
func Inherit(file *os.File, root *os.Root, name string) (found bool, err error) {
	old, err := root.Lstat(name)
	if err != nil || !old.Mode().IsRegular() {
		return false, nil // what is wrong with the name shows in the rename
	}
	// The bits are for that owner and group, as far as we may give the file away.
	owner := old.Sys().(*syscall.Stat_t)
	_ = file.Chown(-1, int(owner.Gid))
	_ = file.Chown(int(owner.Uid), -1)
	return true, file.Chmod(old.Mode().Perm())
}

// CopySparse fills an empty file, and leaves a hole for each block of zeros.
// A sparse file costs its sandbox nothing, and must cost the host's disk no more.
func CopySparse(file *os.File, content io.Reader, buffer []byte) (size int64, err error) {
	out := &sparseWriter{file: file}
	if size, err = io.CopyBuffer(out, content, buffer); err == nil && out.end < size {
		err = file.Truncate(size)
	}
	return size, err
}

type sparseWriter struct {
	file io.WriterAt
	// offset is how much has come, and end is where the last real write ended.
	offset, end int64
}

func (w *sparseWriter) Write(data []byte) (int, error) {
	for done := 0; done < len(data); {
		done += w.run(data, done, true)
		if done == len(data) {
			break
		}
		n, err := w.file.WriteAt(data[done:done+w.run(data, done, false)], w.offset+int64(done))
		if done += n; err != nil {
			return done, err
		} else if n > 0 {
			w.end = w.offset + int64(done)
		}
	}
	w.offset += int64(len(data))
	return len(data), nil
}

// run measures the blocks from data[start] on that are all empty, or all not.
func (w *sparseWriter) run(data []byte, start int, empty bool) int {
	at := start
	for at < len(data) {
		block := data[at:min(len(data), at+blockBytes-int((w.offset+int64(at))%blockBytes))]
		if (block[0] == 0 && bytes.Count(block, []byte{0}) == len(block)) != empty {
			break
		}
		at += len(block)
	}
	return at - start
}
