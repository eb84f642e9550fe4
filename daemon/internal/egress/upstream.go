package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"

	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// through returns the network as it is behind an upstream proxy, for one target.
// With byName, the proxy is told the target's name in place of the address.
func (n Network) through(upstream *policy.Upstream, target policy.Target, byName bool) Network {
	behind := n
	behind.Dial = func(ctx context.Context, to netip.AddrPort) (Conn, error) {
		switch {
		case !upstream.Carries(target, to.Addr()):
			return n.Dial(ctx, to)
		case byName:
			return n.dialProxy(ctx, upstream, placeOf(target))
		}
		return n.dialProxy(ctx, upstream, to.String())
	}
	return behind
}

// dialProxy asks the proxy for a tunnel. Its errors, which the sandbox sees, say nothing of where the proxy is.
func (n Network) dialProxy(ctx context.Context, upstream *policy.Upstream, place string) (Conn, error) {
	unreachable := errors.New("the upstream proxy cannot be reached")
	addresses := []netip.Addr{upstream.Proxy.Address}
	if name := upstream.Proxy.Name; name != "" {
		if addresses, _ = n.Lookup(ctx, name); len(addresses) == 0 {
			return nil, unreachable
		}
	}
	plain, _, err := n.dialAny(ctx, addresses, upstream.Proxy.Port)
	if err != nil {
		return nil, unreachable
	}
	conn := plain
	if upstream.URL.Scheme == "https" {
		conn = secured{tls.Client(plain, &tls.Config{ServerName: hostOf(upstream.Proxy)}), plain}
	}
	stop := context.AfterFunc(ctx, func() { _ = plain.Close() })
	early, err := askForTunnel(conn, place, upstream.URL.User)
	if !stop() {
		err = errors.New("the upstream proxy did not answer in time")
	}
	if err != nil {
		_ = plain.Close()
		return nil, err
	}
	return link.PutBack(conn, early), nil
}

// askForTunnel returns what came after the proxy's answer, which is the start of the host's own data.
func askForTunnel(conn Conn, place string, user *url.Userinfo) (early []byte, err error) {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: place}, Host: place, Header: http.Header{"User-Agent": {"sandboxd"}}}
	if user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	reader := bufio.NewReader(io.LimitReader(conn, maxHelloBytes))
	var response *http.Response
	if err = request.Write(conn); err == nil {
		response, err = http.ReadResponse(reader, request)
	}
	if _, unverified := errors.AsType[*tls.CertificateVerificationError](err); unverified {
		return nil, errors.New("the upstream proxy's certificate could not be verified")
	} else if err != nil {
		return nil, errors.New("the upstream proxy gave no valid answer")
	} else if response.StatusCode/100 != 2 {
		return nil, fmt.Errorf("the upstream proxy answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return link.Unread(reader), nil
}

// secured closes at once. crypto/tls would first wait to say goodbye, and hold up a change of policy.
type secured struct {
	*tls.Conn
	under Conn
}

func (s secured) Close() error { return s.under.Close() }
