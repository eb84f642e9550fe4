package server

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"unicode/utf8"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

// Foreign is one request of another protocol over HTTP. It is counted, timed and logged as the API's own are.
type Foreign struct {
	// Route names it in metrics and events.
	Route string
	// Principal checks who is calling, before anything is read.
	Principal func(*http.Request) (policy.Principal, error)
	Handle    func(Exchange) error
	// Fail writes an error in the protocol's form. The reply may have begun.
	Fail func(Exchange, *api.Error) error
}

// ServeForeign answers a request.
func (s *Server) ServeForeign(w http.ResponseWriter, r *http.Request, foreign Foreign) {
	handle := func(c *call) error { return foreign.Handle(Exchange{c}) }
	s.handler(route{id: foreign.Route, unknown: true, foreign: &foreign, handle: handle})(w, r)
}

// Exchange is a foreign handler's only way to the service, the body and the reply.
type Exchange struct{ *call }

// Context ends when the caller hangs up.
func (x Exchange) Context() context.Context { return x.ctx }

// Body is for a body that is passed on as it comes.
func (x Exchange) Body() io.Reader { return x.body }

// ReadBody returns the whole body, which stays counted until the call ends.
func (x Exchange) ReadBody() ([]byte, error) { return x.readBody() }

// Unmarshal reads JSON that has no schema, and counts what that unfolds into. It passes over unknown fields, and quotes no value.
func Unmarshal(text []byte, into any, reserve func(bytes int64) error) error {
	values, _ := measure(text)
	if values > maxJSONValues {
		return invalid("the body holds more than %d JSON values", maxJSONValues)
	}
	if !utf8.Valid(text) {
		return invalid("the body is not UTF-8")
	}
	if err := reserve(valueBytes * int64(values)); err != nil {
		return err
	}
	return explainJSON(json.Unmarshal(text, into))
}

// Reply sends a whole JSON reply, and returns nil once it has reached the caller's socket.
func (x Exchange) Reply(status int, value any) error { return x.reply(status, value, nil) }

// Send is Reply for an error, which is counted already.
func (x Exchange) Send(status int, value any) error { return x.send(status, "application/json", value) }

// Download sends raw bytes.
func (x Exchange) Download(content service.Download) error { return x.download(rawBytes, content, nil) }

// Begun says whether the reply's status has been written.
func (x Exchange) Begun() bool { return x.status != 0 }

// BeginStream starts a reply that is sent as it comes.
func (x Exchange) BeginStream(contentType string) { x.beginStream(http.StatusOK, contentType) }

// Line sends a value as one line of JSON, at once.
func (x Exchange) Line(value any) error { return x.line(value) }

// Flush sends what has been written.
func (x Exchange) Flush() error { return x.flush() }
