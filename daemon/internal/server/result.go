package server

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"io"
	"net/http"
	"unicode/utf8"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/commands"
)

// pieceBytes is how much of an output is encoded at a time.
const pieceBytes = 256 << 10

// result runs a command and sends its Result, streamed if the caller asked for that.
func (c *call) result(command api.Command, run func(*commands.Live) (api.Result, error)) error {
	if !c.wantsLines() {
		if err := c.reserve(2 * int64(commands.OutputLimit(command))); err != nil {
			return err
		}
		result, err := run(nil)
		if err != nil || len(result.Stdout)+len(result.Stderr) <= pieceBytes {
			return c.reply(http.StatusOK, result, err)
		}
		c.begin(http.StatusOK, "application/json")
		return writeInPieces(c, result)
	}
	result, err := run(&commands.Live{
		Begin: func() { c.beginLines(http.StatusOK) },
		// A failed write ends the context, which cancels the command.
		Sink: func(stream api.Stream, data []byte) { _ = c.line(api.Line{Stream: stream, Base64: data}) },
	})
	if err != nil {
		return err
	}
	return c.line(api.Line{Result: &result})
}

// writeInPieces writes a Result's JSON without holding it: escaped, an output can be six times its size.
func writeInPieces(w io.Writer, result api.Result) error {
	out := bufio.NewWriter(w) // it keeps its first error for Flush
	write := func(text string) { _, _ = out.WriteString(text) }
	write("{")
	for _, stream := range []struct {
		name, text string
		exact      []byte
	}{{"stdout", result.Stdout, result.StdoutBase64}, {"stderr", result.Stderr, result.StderrBase64}} {
		write(`"` + stream.name + `":"`)
		for text := stream.text; text != ""; {
			end := min(len(text), pieceBytes)
			for end < len(text) && !utf8.RuneStart(text[end]) {
				end++
			}
			quoted, _ := encode(text[:end])
			_, _ = out.Write(quoted[1:bytes.LastIndexByte(quoted, '"')])
			text = text[end:]
		}
		if stream.exact != nil {
			write(`","` + stream.name + `_base64":"`)
			encoder := base64.NewEncoder(base64.StdEncoding, out)
			_, _ = encoder.Write(stream.exact)
			_ = encoder.Close()
		}
		write(`",`)
	}
	result.StdoutBase64, result.StderrBase64 = nil, nil
	rest, err := encode(struct {
		api.Result
		// These hide the Result's own.
		Stdout string `json:"stdout,omitempty"`
		Stderr string `json:"stderr,omitempty"`
	}{Result: result})
	if err != nil {
		return err
	}
	_, _ = out.Write(rest[1:])
	return out.Flush()
}
