package tree

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// maxExtents keeps a file's map within the 1 MiB that archive/tar reads.
const maxExtents = 25_000

// findData returns a file's extents, with an empty one at its end, or nil if it has no hole or its filesystem does not say.
func findData(file *os.File, size int64) (extents []extent) {
	var at, total int64
	for at < size {
		start, err := file.Seek(at, unix.SEEK_DATA)
		if errors.Is(err, syscall.ENXIO) || err == nil && start >= size {
			break
		}
		end, endErr := file.Seek(start, unix.SEEK_HOLE)
		if err != nil || endErr != nil || start < at || end <= start {
			return nil
		}
		at = min(end, size)
		extents = append(extents, extent{start, at - start})
		total += at - start
	}
	if total == size {
		return nil
	}
	// GNU tar takes the file's size from the last extent.
	return append(fewer(extents, maxExtents), extent{size, 0})
}

// fewer joins extents across the shortest holes, until at most limit are left.
func fewer(extents []extent, limit int) (joined []extent) {
	if len(extents) <= limit {
		return extents
	}
	holeBefore := func(i int) int64 { return extents[i].offset - extents[i-1].end() }
	starts := make([]int, len(extents))
	for i := range starts {
		starts[i] = i
	}
	slices.SortStableFunc(starts[1:], func(a, b int) int { return cmp.Compare(holeBefore(b), holeBefore(a)) })
	starts = append(starts[:limit], len(extents))
	slices.Sort(starts)
	for i := range limit {
		first, last := extents[starts[i]], extents[starts[i+1]-1]
		joined = append(joined, extent{first.offset, last.end() - first.offset})
	}
	return joined
}

// sparseFile writes an entry in GNU's sparse format 1.0, which archive/tar reads and cannot write.
func (p *packer) sparseFile(file *os.File, header *tar.Header, extents []extent) error {
	if err := p.out.Flush(); err != nil {
		return err
	}
	table := fmt.Appendf(nil, "%d\n", len(extents))
	var dataBytes int64
	for _, part := range extents {
		table = fmt.Appendf(table, "%d\n%d\n", part.offset, part.length)
		dataBytes += part.length
	}
	table = padded(table)
	storedBytes := int64(len(table)) + dataBytes
	records := paxRecord("GNU.sparse.major", "1") + paxRecord("GNU.sparse.minor", "0") + paxRecord("GNU.sparse.name", header.Name) +
		paxRecord("GNU.sparse.realsize", strconv.FormatInt(header.Size, 10)) + paxRecord("mtime", paxTime(header.ModTime))
	if header.Uid != 0 || header.Gid != 0 {
		records += paxRecord("uid", strconv.Itoa(header.Uid)) + paxRecord("gid", strconv.Itoa(header.Gid))
	}
	sizeField := storedBytes
	if storedBytes > maxOctal {
		records += paxRecord("size", strconv.FormatInt(storedBytes, 10))
		sizeField = 0
	}
	// A reader that does not know the format makes a file of this name, which cannot pass for the real one.
	p.sparseFiles++
	standIn := fmt.Sprintf("GNUSparseFile.0/%d", p.sparseFiles)
	head := slices.Concat(
		ustarRecord(tar.TypeXHeader, "PaxHeaders.0/sparse", 0, int64(len(records))), padded([]byte(records)),
		ustarRecord(tar.TypeReg, standIn, header.Mode, sizeField), table)
	if _, err := p.raw.Write(head); err != nil {
		return err
	}
	for _, part := range extents {
		if err := p.copy(p.raw, file, header.Name, part); err != nil {
			return err
		}
	}
	_, err := p.raw.Write(make([]byte, -dataBytes&(recordBytes-1)))
	return err
}

func padded(text []byte) []byte { return append(text, make([]byte, -len(text)&(recordBytes-1))...) }

// paxRecord starts with its own length, that number's digits included.
func paxRecord(key, value string) string {
	rest := " " + key + "=" + value + "\n"
	length := len(rest)
	for length != len(strconv.Itoa(length))+len(rest) {
		length++
	}
	return strconv.Itoa(length) + rest
}

func paxTime(t time.Time) string {
	if t.Unix() < 0 && t.Nanosecond() > 0 {
		return fmt.Sprintf("-%d.%09d", -(t.Unix() + 1), 1e9-t.Nanosecond())
	}
	return fmt.Sprintf("%d.%09d", t.Unix(), t.Nanosecond())
}

// Where a ustar header's fields start, and the most that its size can say.
const (
	modeAt     = 100
	checksumAt = 148
	typeAt     = 156
	magicAt    = 257
	maxOctal   = 1<<33 - 1
)

func ustarRecord(kind byte, name string, mode, size int64) []byte {
	record := make([]byte, recordBytes)
	copy(record, name)
	// The mode, uid, gid, size and time, and a blank checksum.
	copy(record[modeAt:], fmt.Sprintf("%07o\x00%07o\x00%07o\x00%011o\x00%011o\x00%8s", mode, 0, 0, size, 0, ""))
	record[typeAt] = kind
	copy(record[magicAt:], "ustar\x0000")
	sum := 0
	for _, b := range record {
		sum += int(b)
	}
	copy(record[checksumAt:], fmt.Sprintf("%06o\x00", sum))
	return record
}

func (p *packer) copy(to io.Writer, file *os.File, name string, part extent) error {
	// The wrapper hides ReadFrom, which would allocate a buffer for each file.
	n, err := io.CopyBuffer(struct{ io.Writer }{to}, io.NewSectionReader(file, part.offset, part.length), p.buffer)
	if err == nil && n < part.length {
		return at(name, ErrChanged)
	}
	return err
}
