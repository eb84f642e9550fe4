package commands

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sandboxd/sandboxd/api"
)

const defaultOutputBytes = 1 << 20

// Capture keeps a bounded part of a stream, however much is written.
type Capture struct {
	headLimit, tailLimit int
	head                 []byte
	tail                 []byte // a ring once it is full
	oldest               int    // where the ring starts
	total                int64
}

// NewCapture keeps up to limit bytes.
func NewCapture(limit int, keep api.Keep) *Capture {
	switch keep {
	case api.KeepHead:
		return &Capture{headLimit: limit}
	case api.KeepEnds:
		return &Capture{headLimit: limit / 2, tailLimit: limit - limit/2}
	}
	return &Capture{tailLimit: limit}
}

// Add takes the stream's next bytes.
func (c *Capture) Add(data []byte) {
	c.total += int64(len(data))
	n := min(len(data), c.headLimit-len(c.head))
	c.head, data = append(c.head, data[:n]...), data[n:]
	data = data[max(len(data)-c.tailLimit, 0):]
	n = min(len(data), c.tailLimit-len(c.tail))
	c.tail, data = append(c.tail, data[:n]...), data[n:]
	for len(data) > 0 {
		n = copy(c.tail[c.oldest:], data)
		c.oldest, data = (c.oldest+n)%c.tailLimit, data[n:]
	}
}

// Kept returns the text, with the exact bytes if they are not UTF-8. Where
// the cut alone would spoil a character, that character is dropped whole.
func (c *Capture) Kept() (text string, exact []byte, truncated bool) {
	kept := slices.Concat(c.head, c.tail[c.oldest:], c.tail[:c.oldest])
	if truncated = c.total > int64(len(kept)); truncated {
		head, tail := WithoutPartialEnd(kept[:len(c.head)]), withoutPartialStart(kept[len(c.head):])
		if utf8.Valid(head) && utf8.Valid(tail) {
			return string(head) + string(tail), nil, true
		}
	}
	if utf8.Valid(kept) {
		return string(kept), nil, truncated
	}
	return strings.ToValidUTF8(string(kept), "\uFFFD"), kept, truncated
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

// Fill puts what was kept into a result.
func (o Output) Fill(result *api.Result) {
	result.Stdout, result.StdoutBase64, result.StdoutTruncated = o.Stdout.Kept()
	result.Stderr, result.StderrBase64, result.StderrTruncated = o.Stderr.Kept()
}
