// Package client is the Go client of sandboxd.
//
//	c := client.New("")
//	result, err := c.Run(ctx, api.Run{Command: api.Command{Shell: "echo hello"}})
//
// A program that fails, times out or is killed is an [api.Result]. An error is
// an [*api.Error] if the daemon refused or failed, and wraps [ErrUnreachable] or
// [ErrInterrupted] if the connection did. The client sets no timeout and retries
// nothing: the context bounds a call, and cancelling it cancels the command.
//
// Wherever a method takes a sandbox's id, its name serves too.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/sandboxd/sandboxd/api"
)

var (
	// ErrUnreachable means that no connection could be made, so nothing was done.
	ErrUnreachable = errors.New("cannot reach sandboxd")
	// ErrInterrupted means that the connection broke, so the request may or may not have been carried out.
	ErrInterrupted = errors.New("the connection to sandboxd broke")
)

// UnreachableError is [ErrUnreachable] with its particulars.
type UnreachableError struct {
	// Socket is a path, or a URL.
	Socket string
	Err    error
	// Fix says what the user can do about it.
	Fix string
}

func (e *UnreachableError) Error() string {
	return fmt.Sprintf("%v at %s: %v; %s", ErrUnreachable, e.Socket, e.Err, e.Fix)
}

// Unwrap gives [ErrUnreachable] and the cause.
func (e *UnreachableError) Unwrap() []error { return []error{ErrUnreachable, e.Err} }

// Client talks to one daemon. It is safe for concurrent use.
type Client struct {
	socket    string
	remote    *remote // nil for a socket
	tenant    *string
	user      string
	transport *http.Transport
}

// Options name a daemon: by its socket, or by its URL. With neither, the first that applies is used of $SANDBOXD_URL,
// $SANDBOXD_SOCKET, the user's own daemon and the system's.
type Options struct {
	Socket string
	// URL is such as https://sandboxes.example.com:7443.
	URL string
	// Key is sent only to a URL. It is $SANDBOXD_KEY by default.
	Key string
	// CAFile has the PEM roots to trust in place of the system's. It is $SANDBOXD_CA_FILE by default.
	CAFile string
}

// New is [NewWith] for a socket, which may be empty.
func New(socket string) *Client { return NewWith(Options{Socket: socket}) }

// NewWith returns a client, and does not connect. If the options have a fault, each call fails with an [UnreachableError].
func NewWith(options Options) *Client {
	c := &Client{socket: cmp.Or(options.Socket, os.Getenv("SANDBOXD_SOCKET")), remote: remoteOf(options)}
	c.transport = &http.Transport{
		DialContext:         func(ctx context.Context, _, _ string) (net.Conn, error) { return c.dial(ctx) },
		DisableCompression:  true,
		MaxIdleConnsPerHost: 16,
		IdleConnTimeout:     time.Minute,
	}
	return c
}

// WithTenant returns a client that sees only that end user's things, and counts
// against their quota. The daemon refuses an empty name.
func (c *Client) WithTenant(tenant string) *Client {
	narrowed := *c
	narrowed.tenant = &tenant
	return &narrowed
}

// Close closes idle connections. The client can still be used.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// request is one call. Its body is a reader, a value to send as JSON, or nil.
type request struct {
	method, path string
	query        url.Values
	header       http.Header
	body         any
}

func sandboxPath(id, rest string) string { return "/v1/sandboxes/" + url.PathEscape(id) + rest }

func (c *Client) build(ctx context.Context, r request) (*http.Request, error) {
	var body io.Reader
	switch value := r.body.(type) {
	case nil:
	case io.Reader:
		body = io.NopCloser(source{value}) // it is the caller's to close
	default:
		var encoded bytes.Buffer
		encoder := json.NewEncoder(&encoded)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(value); err != nil {
			return nil, err
		}
		body = &encoded
	}
	built, err := http.NewRequestWithContext(ctx, r.method, "http://sandboxd"+r.path, body)
	if err != nil {
		return nil, err
	}
	if built.URL.RawQuery = r.query.Encode(); r.header != nil {
		built.Header = r.header
	}
	if c.remote != nil {
		c.remote.address(built)
	}
	if c.tenant != nil {
		built.Header.Set(api.TenantHeader, *c.tenant)
	}
	return built, nil
}

// source marks the errors of the caller's own reader, which are not the connection's.
type source struct{ io.Reader }

type sourceError struct{ error }

// WriteTo sends an upload in large pieces. net/http's own are 32 KiB, and each
// costs both ends a wake-up.
func (s source) WriteTo(w io.Writer) (int64, error) {
	return io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{s}, make([]byte, uploadPiece))
}

func (s source) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = sourceError{err}
	}
	return n, err
}

func interrupted(ctx context.Context, err error) error {
	if own, ok := errors.AsType[sourceError](err); ok {
		return own.error
	} else if ctx.Err() != nil {
		return ctx.Err()
	} else if errors.Is(err, ErrUnreachable) || errors.Is(err, ErrInterrupted) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrInterrupted, err)
}

// replyBody explains a read that fails.
type replyBody struct {
	io.ReadCloser
	ctx context.Context
}

func (b replyBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = interrupted(b.ctx, err)
	}
	return n, err
}

// open sends a request, and returns the reply's body unless the reply is an error.
func (c *Client) open(ctx context.Context, r request) (io.ReadCloser, error) {
	built, err := c.build(ctx, r)
	if err != nil {
		return nil, err
	}
	reply, err := c.transport.RoundTrip(built)
	if err != nil {
		return nil, interrupted(ctx, err)
	}
	if err := problemIn(reply); err != nil {
		return nil, err
	}
	return replyBody{reply.Body, ctx}, nil
}

// problemIn closes the body of a reply that is an error. A 503 that is plain JSON is the health report.
func problemIn(reply *http.Response) error {
	if reply.StatusCode < 300 || reply.Header.Get("Content-Type") == "application/json" {
		return nil
	}
	defer reply.Body.Close()
	problem := new(api.Error)
	if err := json.NewDecoder(reply.Body).Decode(problem); err != nil || problem.Code == "" {
		return fmt.Errorf("unexpected reply %q; check the id, and that the socket or URL is sandboxd's", reply.Status)
	}
	return problem
}

// call sends a request, and decodes a JSON reply if there is one.
func call[T any](ctx context.Context, c *Client, r request) (value T, err error) {
	body, err := c.open(ctx, r)
	if err != nil {
		return value, err
	}
	defer body.Close()
	encoded, err := io.ReadAll(body)
	if err == nil && len(encoded) > 0 {
		err = json.Unmarshal(encoded, &value)
	}
	return value, err
}

func (c *Client) do(ctx context.Context, r request) error {
	_, err := call[struct{}](ctx, c, r)
	return err
}

// lines yields the values of a streamed reply. An error is the last thing that it yields.
func lines[T any](ctx context.Context, c *Client, r request) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var none T
		r.header = http.Header{"Accept": {api.NDJSON}}
		body, err := c.open(ctx, r)
		if err != nil {
			yield(none, err)
			return
		}
		defer body.Close()
		for decoder := json.NewDecoder(body); ; {
			var value T
			if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
				return
			} else if err != nil {
				yield(none, interrupted(ctx, err))
				return
			} else if !yield(value, nil) {
				return
			}
		}
	}
}

// collect follows a listing to its end.
func collect[Page, T any](ctx context.Context, c *Client, path string, query url.Values, split func(Page) ([]T, string)) ([]T, error) {
	all := []T{}
	for {
		page, err := call[Page](ctx, c, request{method: http.MethodGet, path: path, query: query})
		if err != nil {
			return nil, err
		}
		items, next := split(page)
		if all = append(all, items...); next == "" {
			return all, nil
		}
		query.Set("cursor", next)
	}
}

// values makes a query from names and values, leaving out the empty values.
func values(pairs ...string) url.Values {
	query := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return query
}
