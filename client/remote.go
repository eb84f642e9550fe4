package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"
)

// dialPatience bounds a connection and its handshake, since a host that drops packets never says no.
const dialPatience = 30 * time.Second

// remote is a daemon on the network.
type remote struct {
	url, host, hostPort string
	// key is behind a function, so that printing a client does not show it.
	key func() string
	tls *tls.Config // nil for plain HTTP
	// fault is why no connection can be tried.
	fault *UnreachableError
}

// remoteOf returns nil if the options and the environment mean a socket.
func remoteOf(options Options) *remote {
	if options.Socket != "" && options.URL != "" {
		return faulty("a URL", errors.New("a socket is named too"), "give one of the two")
	}
	text := strings.TrimSpace(cmp.Or(options.URL, os.Getenv("SANDBOXD_URL")))
	if options.Socket != "" || text == "" {
		return nil
	}
	// A bad URL is not quoted, since it may hold a password, or be the key.
	parsed, err := url.Parse(strings.TrimSuffix(text, "/"))
	if err != nil || parsed.Scheme != "https" && parsed.Scheme != "http" || parsed.Hostname() == "" ||
		*parsed != (url.URL{Scheme: parsed.Scheme, Host: parsed.Host}) {
		return faulty("its URL", errors.New("that is not a scheme, a host and perhaps a port"), "write it as https://HOST:PORT")
	}
	key := strings.TrimSpace(cmp.Or(options.Key, os.Getenv("SANDBOXD_KEY")))
	r := &remote{
		url: parsed.String(), host: parsed.Host, hostPort: net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), parsed.Scheme)),
		key: func() string { return key },
	}
	if strings.ContainsFunc(key, func(c rune) bool { return c <= ' ' || c > '~' }) {
		return faulty(r.url, errors.New("the key is not one word of printable ASCII"), "give the first line that `sandboxd new-key` printed")
	}
	if parsed.Scheme == "http" {
		return r
	}
	r.tls = &tls.Config{ServerName: parsed.Hostname(), ClientSessionCache: tls.NewLRUClientSessionCache(1)}
	if r.tls.RootCAs, err = readRoots(cmp.Or(options.CAFile, os.Getenv("SANDBOXD_CA_FILE"))); err != nil {
		return faulty(r.url, err, "check the CA file")
	}
	return r
}

func faulty(where string, err error, fix string) *remote {
	return &remote{fault: &UnreachableError{Socket: where, Err: err, Fix: fix}}
}

// readRoots returns nil, which means the system's, for no path.
func readRoots(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(bytes.TrimPrefix(text, []byte("\uFEFF"))) {
		return nil, errors.New(path + " holds no PEM certificate")
	}
	return roots, nil
}

// address puts the host and the key on a request. Its scheme stays http, since dial sees to TLS.
func (r *remote) address(request *http.Request) {
	if r.fault != nil {
		return
	}
	request.Host = r.host
	if key := r.key(); key != "" {
		request.Header.Set("Authorization", "Bearer "+key)
	}
}

func (r *remote) dial(ctx context.Context) (conn net.Conn, err error) {
	if r.fault != nil {
		return nil, r.fault
	}
	dialer := &net.Dialer{Timeout: dialPatience}
	if r.tls == nil {
		conn, err = dialer.DialContext(ctx, "tcp", r.hostPort)
	} else {
		conn, err = (&tls.Dialer{NetDialer: dialer, Config: r.tls}).DialContext(ctx, "tcp", r.hostPort)
	}
	if err == nil {
		return conn, nil
	}
	fix := "check the URL, and the daemon's listen.address and listen.tls"
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		fix = "use a name that its certificate has, and set SANDBOXD_CA_FILE to the root that signed that"
	}
	return nil, &UnreachableError{Socket: r.url, Err: err, Fix: fix}
}
