package server

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

const (
	// replyPatience is how long a caller may take none of a reply that is complete.
	replyPatience = time.Minute
	// streamPatience is the same for output, downloads and events, which a person may be paging through.
	streamPatience = time.Hour
)

// call is one request, and its reply. A handler has no other way to read the
// body or to answer, so both are counted, and every write has a deadline.
type call struct {
	*service.Call
	writer  http.ResponseWriter
	control *http.ResponseController
	request *http.Request
	ctx     context.Context
	body    *body
	query   url.Values
	schemas huma.Registry

	status   int // 0 until the reply has begun
	patience time.Duration
}

// Header, Write and WriteHeader make a call an [http.ResponseWriter].
func (c *call) Header() http.Header { return c.writer.Header() }

func (c *call) Write(data []byte) (int, error) {
	if c.status == 0 {
		c.WriteHeader(http.StatusOK)
	}
	c.extendDeadline()
	return c.writer.Write(data)
}

func (c *call) WriteHeader(status int) {
	c.status = status
	c.writer.WriteHeader(status)
}

func (c *call) extendDeadline() { _ = c.control.SetWriteDeadline(time.Now().Add(c.patience)) }

func (c *call) flush() error {
	c.extendDeadline()
	return c.control.Flush()
}

func (c *call) begin(status int, contentType string) {
	c.Header().Set("Content-Type", contentType)
	c.WriteHeader(status)
}

// send writes a whole JSON reply, and returns nil once it has reached the caller's socket.
func (c *call) send(status int, contentType string, value any) (err error) {
	if small(value) {
		encoded := encode(value)
		c.Header().Set("Content-Length", strconv.Itoa(len(encoded)))
		c.begin(status, contentType)
		_, err = c.Write(encoded)
	} else {
		c.begin(status, contentType)
		err = writeJSON(c, value)
	}
	if err != nil {
		return err
	}
	return c.flush()
}

// reply sends value, unless err is set.
func (c *call) reply(status int, value any, err error) error {
	if err != nil {
		return err
	}
	if err := c.Settle(value, c.request.Method != http.MethodGet); err != nil {
		return err
	}
	return c.send(status, "application/json", value)
}

// ok is reply with the usual status.
func (c *call) ok(value any, err error) error { return c.reply(http.StatusOK, value, err) }

// done sends an empty reply, unless err is set.
func (c *call) done(err error) error {
	if err == nil {
		c.WriteHeader(http.StatusNoContent)
	}
	return err
}

// beginStream starts a reply that is sent as it comes.
func (c *call) beginStream(status int, contentType string) {
	c.patience = streamPatience
	c.begin(status, contentType)
}

// beginLines starts a stream of JSON values, and sends its headers at once.
func (c *call) beginLines() {
	c.beginStream(http.StatusOK, api.NDJSON)
	_ = c.flush() // a caller that has gone shows in the context
}

// line sends one value of a streamed reply at once.
func (c *call) line(value any) error {
	if err := writeJSON(c, value); err != nil {
		return err
	}
	return c.flush()
}

// lastLine is line for the result that ends a stream.
func (c *call) lastLine(value any) error {
	_ = c.Settle(value, true) // never refused
	return c.line(value)
}

func (c *call) wantsLines() bool {
	return strings.Contains(strings.Join(c.request.Header.Values("Accept"), ","), api.NDJSON)
}

// download sends raw bytes, unless err is set. The reply begins with the first
// bytes, so that an early failure is still a proper error.
func (c *call) download(contentType raw, content service.Download, err error) error {
	if err != nil {
		return err
	}
	buffer := make([]byte, link.ChunkBytes)
	n, err := content.Read(buffer)
	if err != nil && err != io.EOF { //nolint:errorlint // A Reader returns it bare.
		return err
	}
	if content.Size >= 0 {
		c.Header().Set("Content-Length", strconv.FormatInt(content.Size, 10))
	}
	c.beginStream(http.StatusOK, string(contentType))
	if _, err := c.Write(buffer[:n]); err != nil {
		return err
	}
	_, err = link.Transfer(c, content)
	return err
}
