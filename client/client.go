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
	"syscall"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client/places"
)

var (
	// ErrUnreachable means that no connection could be made, so nothing was done.
	ErrUnreachable = errors.New("cannot reach sandboxd")
	// ErrInterrupted means that the connection broke, so the request may or may not have been carried out.
	ErrInterrupted = errors.New("the connection to sandboxd broke")
)

// UnreachableError is [ErrUnreachable] with its particulars.
type UnreachableError struct {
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
	tenant    *string
	user      string
	transport *http.Transport
}

// New returns a client, and does not connect. With an empty socket it tries
// $SANDBOXD_SOCKET, then the user's own daemon, then the system's.
func New(socket string) *Client {
	c := &Client{socket: cmp.Or(socket, os.Getenv("SANDBOXD_SOCKET"))}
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

// Socket connects, and returns the path of the socket that answered.
func (c *Client) Socket(ctx context.Context) (string, error) {
	conn, err := c.dial(ctx)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	return conn.RemoteAddr().String(), nil
}

// uploadPiece is how much of an upload is written at once.
const uploadPiece = 512 << 10

func dialUnix(ctx context.Context, path string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialUnix(ctx, "unix", nil, &net.UnixAddr{Net: "unix", Name: path})
	if err != nil {
		return nil, err
	}
	_ = conn.SetWriteBuffer(2 * uploadPiece) // the host may grant less
	return conn, nil
}

func (c *Client) dial(ctx context.Context) (net.Conn, error) {
	if c.socket == "" {
		if conn, err := dialUnix(ctx, places.UserSocket()); err == nil {
			return conn, nil
		}
	}
	path := cmp.Or(c.socket, places.SystemSocket)
	conn, err := dialUnix(ctx, path)
	if err == nil {
		return conn, nil
	}
	fix := "start it with `systemctl start sandboxd.socket`, or set SANDBOXD_SOCKET"
	if errors.Is(err, os.ErrPermission) {
		fix = "join the socket's group (`usermod -aG sandboxd $USER`) and log in again"
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return nil, &UnreachableError{Socket: path, Err: err, Fix: fix}
}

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
		return fmt.Errorf("unexpected reply %q; check the id, and that the socket is sandboxd's", reply.Status)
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
