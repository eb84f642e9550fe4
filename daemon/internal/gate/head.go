package gate

import (
	"bytes"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/sandboxd/sandboxd/api"
)

// Head measures a request's head as it comes. A short line unfolds into twenty times its size, so bytes alone are no bound.
type Head struct {
	Bytes, Lines int64
	lineBytes    int
	ended        bool
}

// Add takes what has been read, which may go on into the body.
func (h *Head) Add(data []byte) {
	h.Bytes += int64(len(data))
	for line := range bytes.Lines(data) {
		if h.ended {
			return
		}
		h.lineBytes += len(line)
		if line[len(line)-1] == '\n' {
			h.ended = h.Lines > 0 && h.lineBytes <= len("\r\n")
			h.Lines++
			h.lineBytes = 0
		}
	}
}

// Refuse answers a request that net/http has yet to see. The caller then closes the connection.
func Refuse(c net.Conn, problem *api.Error) {
	body, _ := json.Marshal(problem)
	reply := http.Response{
		ProtoMajor: 1, ProtoMinor: 1, StatusCode: problem.Status, Close: true,
		Header: http.Header{"Content-Type": {"application/problem+json"}}, ContentLength: int64(len(body)), Body: io.NopCloser(bytes.NewReader(body)),
	}
	_ = c.SetWriteDeadline(time.Now().Add(time.Second))
	_ = reply.Write(c)
}
