package rig

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	cryptorand "crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/goccy/go-yaml"
	"github.com/sandboxd/sandboxd/client"
)

// PreviewDomain is the listen.domain of a daemon that has a listener.
const PreviewDomain = "previews.test"

// OverTLS says whether every daemon's own [Caller] is to use the network.
func OverTLS() bool { return os.Getenv("SANDBOXD_TEST_TLS") != "" }

// ByTransport picks between two expectations.
func ByTransport[T any](onSocket, overTLS T) T {
	if OverTLS() {
		return overTLS
	}
	return onSocket
}

// NeedSocket skips, over TLS, a test that is about the socket or the caller's uid.
func NeedSocket(t testing.TB) {
	t.Helper()
	if OverTLS() {
		t.Skip("is about the socket")
	}
}

// KeyOf is the text of the key with that name.
func KeyOf(name string) string { return fmt.Sprintf("e2b_%x", sha256.Sum256([]byte(name))) }

// Listener is a daemon's listener, on an address of loopback that is its own.
type Listener struct {
	Address, URL string
	// CAFile is its certificate, which has signed itself.
	CAFile      string
	Certificate *x509.Certificate
	// Keys are the names of those that the next configuration gets. The one named admin is an admin.
	Keys []string

	ip net.IP
}

// NewListener chooses an address, and writes a certificate into dir.
func NewListener(t testing.TB, dir string) *Listener {
	ip := net.IPv4(127, byte(1+rand.N(250)), byte(rand.N(256)), byte(1+rand.N(250)))
	l := &Listener{Address: ip.String() + ":7443", CAFile: filepath.Join(dir, "tls.crt"), Keys: []string{"admin", "ann", "bob"}, ip: ip}
	l.URL = "https://" + l.Address
	l.Renew(t)
	return l
}

// Renew writes a new certificate and key, for the next start or reload.
func (l *Listener) Renew(t testing.TB) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), cryptorand.Reader)
	Check(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "sandboxd test"}, IPAddresses: []net.IP{l.ip}, DNSNames: []string{"*." + PreviewDomain},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	der, err := x509.CreateCertificate(cryptorand.Reader, template, template, key.Public(), key)
	Check(t, err)
	l.Certificate, err = x509.ParseCertificate(der)
	Check(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	Check(t, err)
	Check(t, os.WriteFile(l.CAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o644))
	Check(t, os.WriteFile(l.CAFile+".key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
}

// inBlocks returns a configuration in a form that more keys can follow.
func inBlocks(config string) string {
	var file map[string]any
	if !strings.HasPrefix(strings.TrimSpace(config), "{") || yaml.Unmarshal([]byte(config), &file) != nil {
		return config
	}
	blocks, _ := yaml.Marshal(file) // what was parsed can be written
	return string(blocks)
}

func (l *Listener) config() string {
	text := fmt.Sprintf("\nlisten: {address: %q, domain: %s, tls: {cert_file: %q, key_file: %q}}\nkeys:\n", l.Address, PreviewDomain, l.CAFile, l.CAFile+".key")
	for _, name := range l.Keys {
		text += fmt.Sprintf("  %s: {sha256: \"%x\", admin: %t}\n", name, sha256.Sum256([]byte(KeyOf(name))), name == "admin")
	}
	return text
}

// Dial makes a TLS connection that trusts the latest certificate alone.
func (l *Listener) Dial(ctx context.Context) (net.Conn, error) {
	roots := x509.NewCertPool()
	roots.AddCert(l.Certificate)
	return (&tls.Dialer{Config: &tls.Config{RootCAs: roots}}).DialContext(ctx, "tcp", l.Address)
}

// Visitor returns a client with no key that reaches the listener at any host name, and follows no redirect.
func (l *Listener) Visitor() *http.Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return l.Dial(ctx) }
	return &http.Client{
		Transport:     &http.Transport{DisableKeepAlives: true, DialContext: dial, DialTLSContext: dial},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

type withKey struct {
	http.RoundTripper
	key string
}

func (w withKey) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+w.key)
	return w.RoundTripper.RoundTrip(request)
}

// WithKey returns a caller that comes over TLS, with the key of that name.
func (d *Daemon) WithKey(name string) *Caller {
	caller := d.Listener.Caller(d.t, name)
	caller.SocketPath = d.SocketPath
	return caller
}

// Caller is WithKey for whatever daemon has this listener's certificate and address.
func (l *Listener) Caller(t testing.TB, name string) *Caller {
	key := KeyOf(name)
	return &Caller{
		Client: client.NewWith(client.Options{URL: l.URL, Key: key, CAFile: l.CAFile}),
		t:      t, HTTP: &http.Client{Transport: withKey{l.Visitor().Transport, key}},
		Variables: []string{"SANDBOXD_URL=" + l.URL, "SANDBOXD_KEY=" + key, "SANDBOXD_CA_FILE=" + l.CAFile},
	}
}

// TestVariables name the listener and the key ann to a client's own tests.
func (l *Listener) TestVariables() []string {
	return []string{"TEST_URL=" + l.URL, "TEST_KEY=" + KeyOf("ann"), "TEST_CA_FILE=" + l.CAFile}
}
