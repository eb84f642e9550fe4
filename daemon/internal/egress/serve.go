package egress

import (
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/sandboxd/sandboxd/containers/link"
)

// socket makes a stream behave as net/http and crypto/tls expect.
type socket struct{ link.Conn }

// Read gives the usual error for a deadline. net/http ends its reads with one, and after any other a TLS connection is broken for good.
func (s socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		err = os.ErrDeadlineExceeded
	}
	return n, err
}

// Close ends the data first. The agent takes a bare close for a reset.
func (s socket) Close() error {
	_ = s.SetWriteDeadline(time.Time{}) // crypto/tls leaves one that has passed
	_ = s.CloseWrite()
	return s.Conn.Close()
}

// oneConn is a listener that yields one connection, and ends when its stream is closed.
type oneConn struct {
	stream *link.Stream
	conn   net.Conn
}

func (o *oneConn) Accept() (conn net.Conn, _ error) {
	if conn, o.conn = o.conn, nil; conn == nil {
		<-o.stream.Closed()
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (o *oneConn) Close() error   { return nil }
func (o *oneConn) Addr() net.Addr { return o.stream.LocalAddr() }

// silent takes net/http's own complaints, which would quote what the sandbox sent.
func silent() *log.Logger { return log.New(io.Discard, "", 0) }

// counted has each request's head counted while it is served.
func counted(stream *link.Stream, handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		bytes := headBytes(r.Header)
		if bytes <= usualHeadBytes {
			handler(w, r)
			return
		}
		if stream.Reserve(bytes) != nil {
			w.Header().Set("Connection", "close")
			http.Error(w, "sandboxd cannot take the request: "+errNoMemory.Error(), http.StatusServiceUnavailable)
			return
		}
		defer giveBack(stream, bytes)
		handler(w, r)
	}
}

// serveHTTP serves conn, which runs over stream, until it ends.
func serveHTTP(stream *link.Stream, conn net.Conn, handler http.HandlerFunc) {
	server := &http.Server{
		Handler: counted(stream, handler), ErrorLog: silent(), ReadHeaderTimeout: helloTimeout, IdleTimeout: 5 * time.Minute, MaxHeaderBytes: 64 << 10,
		DisableGeneralOptionsHandler: true,
	}
	_ = server.Serve(&oneConn{stream, conn})
}
