package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// ruled opens the network, with a rule and a key for api.test. It returns the roots that the sandbox was given.
func (f *fixture) ruled(access api.Access, upstreamRoots *x509.CertPool) *x509.CertPool {
	host, err := policy.ParseRuledHost("api.test")
	check(f.t, err)
	rules, roots := &policy.HostRules{Roots: upstreamRoots, List: []policy.HostRule{{
		Name: "shelf", Host: host, Access: access, Credential: &policy.Credential{Header: "X-Key", Key: func() string { return "open-sesame" }},
	}}}, x509.NewCertPool()
	check(f.t, f.Trust(rules, func(rootPEM []byte) error {
		roots.AppendCertsFromPEM(rootPEM)
		return nil
	}))
	f.Update(policy.Reach{Mode: api.NetworkOpen, Rules: rules})
	return roots
}

// serveTLS makes every server api.test, which answers each request with reply.
func (f *fixture) serveTLS(reply string) *x509.CertPool {
	signer, err := newAuthority([]string{"api.test"})
	check(f.t, err)
	certificate, err := signer.certify("api.test")
	check(f.t, err)
	f.serve = func(conn Conn) {
		server := tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{*certificate}, SessionTicketsDisabled: true})
		for requests := bufio.NewReader(server); ; {
			request, err := http.ReadRequest(requests)
			if err != nil {
				return
			}
			f.note("served %s", request.Method)
			_, _ = io.WriteString(server, strings.ReplaceAll(reply, "KEY", request.Header.Get("X-Key")))
		}
	}
	roots := x509.NewCertPool()
	roots.AddCert(signer.root)
	return roots
}

func (f *fixture) connectTLS(name string, roots *x509.CertPool) *tls.Conn {
	return tls.Client(f.open(link.OpConnect, "api.test", 443), &tls.Config{ServerName: name, RootCAs: roots})
}

func (f *fixture) wantReply(conn io.ReadWriter, method string, status int) string {
	f.t.Helper()
	_, err := io.WriteString(conn, method+" / HTTP/1.1\r\nHost: api.test\r\n\r\n")
	check(f.t, err)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	check(f.t, err)
	body, _ := io.ReadAll(response.Body)
	if response.StatusCode != status {
		f.t.Errorf("%s gave %d %s, want %d", method, response.StatusCode, body, status)
	}
	return string(body)
}

func TestNewRulesCutWhatTheyDidNotJudge(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.set(api.NetworkOpen)
		named, bare, other := f.open(link.OpConnect, "api.test", 22), f.open(link.OpConnect, "1.2.3.4", 22), f.open(link.OpConnect, "other.test", 22)
		if !echoes(named) || !echoes(bare) || !echoes(other) {
			t.Fatal("the tunnels do not work")
		}
		f.ruled(api.AccessFull, nil)
		if f.taken(); echoes(named) || echoes(bare) || !echoes(other) {
			t.Error("want the tunnels to the ruled host cut, and only those")
		}
		f.open(link.OpConnect, "::ffff:1.2.3.4", 22)
		f.want("lookup api.test", `egress.denied 1.2.3.4:22 the rule "shelf" is for a host at this address; connect to it by name`)
	})
}

func TestAKeptAliveConnectionIsJudgedByTodaysRules(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		upstream := f.serveTLS("HTTP/1.1 204 No Content\r\n\r\n")
		conn := f.connectTLS("api.test", f.ruled(api.AccessFull, upstream))
		f.wantReply(conn, "POST", http.StatusNoContent)
		f.wantReply(conn, "POST", http.StatusNoContent)
		f.want("lookup api.test", "dial 1.2.3.4:443", "egress.allowed api.test:443 1.2.3.4", "served POST", "served POST")

		f.ruled(api.AccessReadOnly, upstream)
		f.wantReply(conn, "POST", http.StatusForbidden)
		f.want(`egress.denied api.test:443 the rule "shelf" is read-only, and does not allow this method`)
	})
}

func TestABadReplyIsNotQuotedSinceItMayHoldTheKey(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		conn := f.connectTLS("api.test", f.ruled(api.AccessFull, f.serveTLS("KEY\r\n\r\n")))
		if body := f.wantReply(conn, "GET", http.StatusBadGateway); strings.Contains(body, "sesame") {
			t.Errorf("the sandbox was told %q", body)
		}
	})
}

func TestTheAuthoritySpeaksOnlyForRuledHosts(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		roots := f.ruled(api.AccessFull, nil)
		if f.connectTLS("other.test", roots).Handshake() == nil {
			t.Error("a handshake for another name succeeded")
		}
		f.want(`egress.denied api.test:443 the rule "shelf" refuses a TLS server name that differs from the host`)

		stray, err := f.authority.Load().certify("other.test")
		check(t, err)
		leaf, err := x509.ParseCertificate(stray.Certificate[0])
		check(t, err)
		if _, err := leaf.Verify(x509.VerifyOptions{DNSName: "other.test", Roots: roots}); err == nil {
			t.Error("the authority can sign for a host that has no rule")
		}
	})
}

func TestAnUpstreamProxyIsAskedOnlyForWhatWasJudged(t *testing.T) {
	for name, c := range map[string]struct {
		byName  bool
		answers []string
		asked   string
	}{
		"an address":                 {false, []string{"10.0.0.1", "1.2.3.4"}, "1.2.3.4:22"},
		"no address":                 {false, nil, ""},
		"a private address":          {false, []string{"10.0.0.1"}, ""},
		"by name":                    {true, []string{"1.2.3.4"}, "a.test:22"},
		"by name, unknown here":      {true, nil, "a.test:22"},
		"by name, private in a part": {true, []string{"1.2.3.4", "10.0.0.1"}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, f *fixture) {
				f.answer = func(context.Context, string) ([]netip.Addr, error) { return addresses(c.answers...), nil }
				f.serve = func(conn Conn) {
					if request, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
						// The host's first bytes come with the proxy's answer.
						_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n"+request.RequestURI)
					}
				}
				f.Update(policy.Reach{Mode: api.NetworkOpen, Upstream: &policy.Upstream{
					URL: &url.URL{Scheme: "http"}, Proxy: policy.Target{Address: addresses("10.9.9.9")[0], Port: 3128}, ByName: c.byName,
				}})
				asked, _ := io.ReadAll(f.open(link.OpConnect, "a.test", 22))
				if traces := strings.Join(f.taken(), "\n"); string(asked) != c.asked || strings.Count(traces, "dial ") != strings.Count(traces, "dial 10.9.9.9:3128") {
					t.Errorf("the proxy was asked for %q, want %q, and no other dial:\n%s", asked, c.asked, traces)
				}
			})
		})
	}
}
