package tree

import (
	"archive/tar"
	"bytes"
	"io"
	"math/big"
	"slices"
	"strconv"
	"strings"
)

// archive/tar reads a sparse file's map but does not show it, and spells out
// each hole as zeros, which for a terabyte takes minutes. So the map is read
// again from the bytes that it has consumed, and the data is read behind its back.

const (
	recordBytes = 512
	// maxHeaderBytes is above the largest PAX header and map that archive/tar takes, together.
	maxHeaderBytes = 3 << 20
	// headerGrowth is how many bytes of memory archive/tar may make of a header's one.
	headerGrowth = 32
)

// extent is a part of a file that is not a hole.
type extent struct{ offset, length int64 }

func (e extent) end() int64 { return e.offset + e.length }

// tap is the stream under a tar.Reader.
type tap struct {
	source io.Reader
	// header is what the last call of next has read.
	header    []byte
	recording bool
	// owed is how much was read behind the tar.Reader's back, which it will still want to skip.
	owed int64
	// reserve, if set, is asked for the memory that headers take. reserved is the longest that it has allowed.
	reserve  func(bytes int64) error
	reserved int
}

func (t *tap) next(in *tar.Reader) (*tar.Header, error) {
	t.header = t.header[:0]
	t.recording = true
	header, err := in.Next()
	t.recording = false
	return header, err
}

func (t *tap) Read(p []byte) (int, error) {
	if t.owed > 0 {
		p = p[:min(int64(len(p)), t.owed)]
		t.owed -= int64(len(p))
		for i := range p {
			p[i] = 0xff // if a map has claimed too much, this is no header and no end marker
		}
		return len(p), nil
	}
	n, err := t.source.Read(p)
	if !t.recording {
		return n, err
	}
	t.header = append(t.header, p[:n]...)
	if len(t.header) > maxHeaderBytes {
		return 0, tar.ErrFieldTooLong
	}
	if more := len(t.header) - t.reserved; more > 0 && t.reserve != nil {
		t.reserved += more
		if err := t.reserve(int64(more) * headerGrowth); err != nil {
			return 0, err
		}
	}
	return n, err
}

// behind reads a sparse file's data.
type behind struct{ *tap }

func (b behind) Read(p []byte) (int, error) {
	n, err := b.source.Read(p)
	b.owed += int64(n)
	return n, err
}

// content is a file's extents, in order, and their bytes.
type content struct {
	extents []extent
	data    io.Reader
}

func (t *tap) content(header *tar.Header, in *tar.Reader) (content, error) {
	numbers, sparse := t.sparseMap(header)
	if !sparse {
		return content{[]extent{{0, header.Size}}, in}, nil
	}
	var extents []extent
	var end, total int64
	for pair := range slices.Chunk(numbers, 2) {
		if len(pair) < 2 || pair[0] < end || pair[1] < 0 || pair[1] > header.Size-pair[0] {
			return content{}, tar.ErrHeader
		}
		extents = append(extents, extent{pair[0], pair[1]})
		end = pair[0] + pair[1]
		total += pair[1]
	}
	return content{extents, io.LimitReader(behind{t}, total)}, nil
}

// sparseMap returns offsets and lengths in turn, with -1 for what is no number. It knows the formats that archive/tar does.
func (t *tap) sparseMap(header *tar.Header) (numbers []int64, sparse bool) {
	listed := header.PAXRecords["GNU.sparse.map"]
	version := header.PAXRecords["GNU.sparse.major"] + "." + header.PAXRecords["GNU.sparse.minor"]
	switch {
	case header.Typeflag == tar.TypeGNUSparse:
		return gnuMap(t.lastHeader()), true
	case version == "1.0":
		_, text := t.lastHeader()
		lines := decimals(text, "\n")
		if len(lines) == 0 || lines[0] < 0 || lines[0] > int64(len(lines)-1)/2 {
			return []int64{-1}, true
		}
		return lines[1 : 1+2*lines[0]], true
	case version == "0.0" || version == "0.1" || version == "." && listed != "":
		return decimals([]byte(listed), ","), true
	}
	return nil, false
}

// lastHeader returns the entry's own record, and those that were read after it.
func (t *tap) lastHeader() (record, after []byte) {
	for at := len(t.header) - recordBytes; at >= 0; at -= recordBytes {
		if bytes.HasPrefix(t.header[at+magicAt:], []byte("ustar")) {
			return t.header[at : at+recordBytes], t.header[at+recordBytes:]
		}
	}
	return nil, nil
}

func decimals(text []byte, separator string) (numbers []int64) {
	if len(text) == 0 {
		return nil
	}
	for field := range strings.SplitSeq(string(text), separator) {
		number, err := strconv.ParseInt(field, 10, 64)
		if err != nil {
			number = -1
		}
		numbers = append(numbers, number)
	}
	return numbers
}

// gnuMap reads GNU tar's own format: four pairs in the header, and 21 in each record after it.
func gnuMap(record, after []byte) (numbers []int64) {
	const fieldBytes, pairBytes, firstPairAt = 12, 24, 386
	if record == nil {
		return []int64{-1}
	}
	tables := [][]byte{record[firstPairAt : firstPairAt+4*pairBytes]}
	for extension := range slices.Chunk(after, recordBytes) {
		tables = append(tables, extension[:21*pairBytes])
	}
	for _, table := range tables {
		for ; len(table) > 0 && table[0] != 0; table = table[pairBytes:] {
			numbers = append(numbers, gnuNumber(table[:fieldBytes]), gnuNumber(table[fieldBytes:pairBytes]))
		}
	}
	return numbers
}

// gnuNumber is octal text, or binary after a first byte of 0x80.
func gnuNumber(field []byte) int64 {
	number, valid := new(big.Int).SetBytes(field[1:]), true
	if field[0] != 0x80 {
		number, valid = number.SetString("0"+strings.Trim(string(field), " \x00"), 8)
	}
	if !valid || !number.IsInt64() {
		return -1
	}
	return number.Int64()
}

// writeTo writes each block that is not all zeros at its offset, and returns where the last write ended.
func (c content) writeTo(file io.WriterAt, buffer []byte) (end int64, err error) {
	out := &sparseWriter{file: file}
	for _, part := range c.extents {
		out.offset = part.offset
		n, err := io.CopyBuffer(out, io.LimitReader(c.data, part.length), buffer)
		if err != nil {
			return 0, err
		}
		if n < part.length {
			return 0, io.ErrUnexpectedEOF
		}
	}
	return out.end, nil
}
