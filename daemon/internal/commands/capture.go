package commands

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/sandboxd/sandboxd/api"
)

const defaultOutputBytes = 1 << 20

// maxMendedBytes is the most output of which a second, valid copy is made. See [Capture.Kept].
const maxMendedBytes = 64 << 10

// Capture keeps a bounded part of a stream, however much is written, in about that much memory.
type Capture struct {
	headLimit, limit int
	// kept is the head, and then the tail, which is a ring once it is full.
	kept   []byte
	oldest int // where the ring starts
	total  int64
}

// NewCapture keeps up to limit bytes.
func NewCapture(limit int, keep api.Keep) *Capture {
	switch keep {
	case api.KeepHead:
		return &Capture{headLimit: limit, limit: limit}
	case api.KeepEnds:
		return &Capture{headLimit: limit / 2, limit: limit}
	}
	return &Capture{limit: limit}
}

// Add takes the stream's next bytes.
func (c *Capture) Add(data []byte) {
	c.total += int64(len(data))
	fits := min(len(data), c.limit-len(c.kept))
	c.grow(fits)
	c.kept = append(c.kept, data[:fits]...)
	data = data[fits:]

	ring := c.tail()
	data = data[max(len(data)-len(ring), 0):]
	for len(data) > 0 {
		n := copy(ring[c.oldest:], data)
		c.oldest = (c.oldest + n) % len(ring)
		data = data[n:]
	}
}

// grow is slices.Grow, but never goes past the limit.
func (c *Capture) grow(more int) {
	need := len(c.kept) + more
	if need > cap(c.kept) {
		grown := make([]byte, 0, min(need+need/4, c.limit))
		c.kept = append(grown, c.kept...)
	}
}

func (c *Capture) tail() []byte { return c.kept[min(c.headLimit, len(c.kept)):] }

// Kept ends the capture. It returns the text, with the exact bytes if they are not UTF-8.
// Where the cut alone would spoil a character, that character is dropped whole.
//
// Past maxMendedBytes the text is those very bytes, since a valid copy could be
// twice their size. Whoever writes it out must mend it as [strings.ToValidUTF8] does.
func (c *Capture) Kept() (text string, exact []byte, truncated bool) {
	kept := c.kept
	tail := c.tail()
	head := kept[:len(kept)-len(tail)]
	rotate(tail, c.oldest)
	truncated = c.total > int64(len(kept))
	*c = Capture{} // so that nothing writes to what the text shares

	if truncated {
		head = WithoutPartialEnd(head)
		tail = withoutPartialStart(tail)
		if utf8.Valid(head) && utf8.Valid(tail) {
			return share(append(head, tail...)), nil, true
		}
	}
	switch {
	case utf8.Valid(kept):
		return share(kept), nil, truncated
	case len(kept) > maxMendedBytes:
		return share(kept), kept, truncated
	}
	return strings.ToValidUTF8(share(kept), "\uFFFD"), kept, truncated
}

// share returns bytes that nothing will change as a string, with no copy.
func share(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

// rotate moves data[start:] to the front, in place.
func rotate(data []byte, start int) {
	if start > 0 {
		slices.Reverse(data[:start])
		slices.Reverse(data[start:])
		slices.Reverse(data)
	}
}

// WithoutPartialEnd drops the start of a character that text ends in the middle of.
func WithoutPartialEnd(text []byte) []byte {
	for i := len(text) - 1; i >= max(len(text)-utf8.UTFMax+1, 0); i-- {
		if utf8.RuneStart(text[i]) {
			if !utf8.FullRune(text[i:]) {
				return text[:i]
			}
			break
		}
	}
	return text
}

func withoutPartialStart(text []byte) []byte {
	for i := 1; i < utf8.UTFMax && len(text) > 0 && !utf8.RuneStart(text[0]); i++ {
		text = text[1:]
	}
	return text
}

// Output captures both of a command's streams.
type Output struct{ Stdout, Stderr *Capture }

// OutputLimit is how much of each stream a command keeps.
func OutputLimit(command api.Command) int {
	return int(cmp.Or(command.MaxOutputBytes, defaultOutputBytes))
}

// NewOutput keeps what the command asks for.
func NewOutput(command api.Command) Output {
	limit := OutputLimit(command)
	return Output{NewCapture(limit, command.Keep), NewCapture(limit, command.Keep)}
}

// Sink is a [Sink].
func (o Output) Sink(stream api.Stream, data []byte) {
	if stream == api.Stdout {
		o.Stdout.Add(data)
	} else {
		o.Stderr.Add(data)
	}
}

// bytes is the memory that the output takes.
func (o Output) bytes() int { return cap(o.Stdout.kept) + cap(o.Stderr.kept) }

// Fill puts what was kept into a result.
func (o Output) Fill(result *api.Result) {
	result.Stdout, result.StdoutBase64, result.StdoutTruncated = o.Stdout.Kept()
	result.Stderr, result.StderrBase64, result.StderrTruncated = o.Stderr.Kept()
}
