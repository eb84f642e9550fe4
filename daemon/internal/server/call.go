package server

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/jobs"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

// call is one request that has been admitted, and its reply.
type call struct {
	http.ResponseWriter
	control *http.ResponseController
	request *http.Request
	ctx     context.Context
	body    *body
	query   url.Values
	schemas huma.Registry
	buffers *buffers
	// releases undo what the request has reserved.
	releases []func()

	caller  policy.Principal
	sandbox *sandboxes.Sandbox // on routes for a sandbox's owner
	job     *jobs.Job          // on routes for a job's owner
	status  int                // 0 until the reply has begun
}

func (c *call) begin(status int, contentType string) {
	if c.status = status; contentType != "" {
		c.Header().Set("Content-Type", contentType)
	}
	c.WriteHeader(status)
}

func encode(value any) ([]byte, error) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return buffer.Bytes(), err
}

// send writes a whole JSON reply, and says whether it reached the caller's socket.
func (c *call) send(status int, contentType string, value any) bool {
	encoded, err := encode(value)
	if err != nil {
		panic(err) // our own types always encode
	}
	c.Header().Set("Content-Length", strconv.Itoa(len(encoded)))
	c.begin(status, contentType)
	_, err = c.Write(encoded)
	return err == nil && c.control.Flush() == nil
}

// reply sends value, unless err is set.
func (c *call) reply(status int, value any, err error) error {
	if err == nil {
		c.send(status, "application/json", value)
	}
	return err
}

// done sends an empty reply, unless err is set.
func (c *call) done(err error) error {
	if err == nil {
		c.begin(http.StatusNoContent, "")
	}
	return err
}

// beginLines starts a streamed reply.
func (c *call) beginLines(status int) {
	c.begin(status, api.NDJSON)
	_ = c.control.Flush() // a caller that has gone shows in the context
}

// line sends one value of a streamed reply at once.
func (c *call) line(value any) error {
	encoded, err := encode(value)
	if err == nil {
		_, err = c.Write(encoded)
	}
	if err != nil {
		return err
	}
	return c.control.Flush()
}

func (c *call) wantsLines() bool {
	return strings.Contains(strings.Join(c.request.Header.Values("Accept"), ","), api.NDJSON)
}

// download sends raw bytes. A negative size is unknown. The reply begins with
// the first bytes, so that an early failure is still a proper error.
func (c *call) download(contentType string, size int64, content io.Reader) error {
	buffer := make([]byte, link.ChunkBytes)
	n, err := content.Read(buffer)
	if err != nil && err != io.EOF { //nolint:errorlint // A Reader returns it bare.
		return err
	}
	if size >= 0 {
		c.Header().Set("Content-Length", strconv.FormatInt(size, 10))
	}
	c.begin(http.StatusOK, contentType)
	if _, err := c.Write(buffer[:n]); err != nil {
		return err
	}
	_, err = link.Transfer(c, content)
	return err
}
