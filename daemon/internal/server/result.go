package server

import (
	"net/http"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/commands"
)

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
