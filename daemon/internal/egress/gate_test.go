package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

const (
	unlisted  = " " + notAllowed
	notPublic = " its address is loopback, private, link-local or the host's own, and no CIDR in the profile names it"
)

func TestHostLooksUpANameOnlyForAnAllowedConnection(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		echoes(f.open(link.OpConnect, "a.test", 22))
		f.want("egress.denied a.test:22" + unlisted) // a new gate allows nothing

		f.set(api.NetworkAllowlist, "a.test:22")
		stop := f.Watch()
		if allowed, other := f.lookUp("a.test"), f.lookUp("secret.b.test"); !slices.Equal(allowed, []uint16{22}) || other != nil {
			t.Errorf("ports = %v and %v, want 22 and none", allowed, other)
		}
		echoes(f.open(link.OpConnect, "a.test", 23))
		f.ask("CONNECT", "b.test:22")
		f.ask("GET", "http://b.test/")
		f.ask("GET", "http://B.test./again")
		f.ask("CONNECT", "[::ffff:1.2.3.4]:22")
		echoes(f.open(link.OpConnect, "a.test\x1b[2J", 22))
		for _, trace := range f.taken() {
			if !strings.HasPrefix(trace, "egress.denied") {
				t.Errorf("the host saw %q", trace)
			}
		}
		if got, want := stop(), []string{"secret.b.test:0", "a.test:23", "b.test:22", "b.test:80", "1.2.3.4:22", "invalid:22"}; !slices.Equal(got, want) {
			t.Errorf("denied = %q, want %q", got, want)
		}

		if !echoes(f.open(link.OpConnect, "A.Test.", 22)) {
			t.Error("the allowed connection does not work")
		}
		f.want("lookup a.test", "dial 1.2.3.4:22", "egress.allowed a.test:22 1.2.3.4")
	})
}

func TestOpenReachesAnyPublicAddressAndNothingElse(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.set(api.NetworkOpen)
		if ports := f.lookUp("any.test"); !slices.Equal(ports, []uint16{80, 443}) {
			t.Errorf("ports = %v, want 80 and 443", ports)
		}
		if _, tunnel := f.ask("CONNECT", "[2600::1]:22"); !echoes(tunnel) {
			t.Error("a public address is out of reach")
		}
		f.want("dial [2600::1]:22", "egress.allowed 2600::1:22 2600::1")

		for _, address := range []string{"127.0.0.1", "10.0.0.1", "169.254.169.254", "1.1.9.9", "::1", "64:ff9b::a00:1"} {
			f.answer = func(context.Context, string) ([]netip.Addr, error) { return addresses(address), nil }
			f.ask("CONNECT", netip.AddrPortFrom(addresses(address)[0], 80).String())
			f.ask("GET", "http://any.test/")
			f.want("egress.denied "+address+":80"+notPublic, "lookup any.test", "egress.denied any.test:80"+notPublic)
		}
	})
}

func TestOnlyAnAddressThatWasJudgedIsDialled(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.set(api.NetworkAllowlist, "a.test:22")
		answers := [][]netip.Addr{addresses("10.0.0.1", "::ffff:1.2.3.4"), addresses("127.0.0.1")}
		f.answer = func(context.Context, string) ([]netip.Addr, error) {
			defer func() { answers = answers[1:] }()
			return answers[0], nil
		}
		f.ask("CONNECT", "a.test:22")
		f.want("lookup a.test", "dial 1.2.3.4:22", "egress.allowed a.test:22 1.2.3.4")
		f.ask("CONNECT", "a.test:22")
		f.want("lookup a.test", "egress.denied a.test:22"+notPublic)

		reach := f.current()
		reach.Hosts = map[string]netip.Addr{"a.test": addresses("1.2.3.5")[0]}
		f.Update(reach)
		f.ask("CONNECT", "a.test:22")
		f.want("dial 1.2.3.5:22", "egress.allowed a.test:22 1.2.3.5")
	})
}

func silence(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestSilentIPv6DoesNotHoldUpIPv4(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.set(api.NetworkOpen)
		f.answer = func(context.Context, string) ([]netip.Addr, error) {
			return addresses("2600::1", "2600::2", "2600::3", "2600::4", "1.2.3.4"), nil
		}
		f.accept = func(ctx context.Context, to netip.AddrPort) error {
			if to.Addr().Is6() {
				return silence(ctx)
			}
			return nil
		}
		began := time.Now()
		if !echoes(f.open(link.OpConnect, "a.test", 80)) || time.Since(began) != headStart {
			t.Errorf("no connection after %s, want one after %s", time.Since(began), headStart)
		}
		f.want("lookup a.test", "dial [2600::1]:80", "dial 1.2.3.4:80", "egress.allowed a.test:80 1.2.3.4")
	})
}

func TestNetworkFailureIsNoDenialAndHoldsNoPlace(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.set(api.NetworkOpen)
		stop := f.Watch()
		f.accept = func(ctx context.Context, _ netip.AddrPort) error { return silence(ctx) }
		for range MaxConnections + 1 {
			if response, _ := f.ask("CONNECT", "1.2.3.4:22"); response.StatusCode != 502 {
				t.Fatalf("status = %s, want 502", response.Status)
			}
			f.want("dial 1.2.3.4:22", "egress.allowed 1.2.3.4:22 the connection failed")
		}
		f.answer = func(context.Context, string) ([]netip.Addr, error) { return nil, errors.New("asked 10.0.0.53") }
		if response, _ := f.ask("CONNECT", "a.test:22"); response.Status != "502 sandboxd could not connect to a.test:22: the name did not resolve" {
			t.Errorf("status = %s", response.Status)
		}
		if denied := stop(); len(denied) > 0 {
			t.Errorf("denied = %q", denied)
		}
	})
}

func TestChangeStopsAConnectionThatIsStillBeingMade(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.set(api.NetworkOpen)
		answered := make(chan struct{})
		f.answer = func(context.Context, string) ([]netip.Addr, error) {
			<-answered
			return addresses("1.2.3.4"), nil
		}
		f.open(link.OpConnect, "a.test", 22)
		f.want("lookup a.test")
		f.Update(policy.Reach{})
		close(answered)
		f.want("egress.denied a.test:22" + unlisted)
	})
}

func TestChangeCutsARelayThatTheSandboxIsNotReading(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.set(api.NetworkOpen)
		f.serve = func(conn Conn) {
			_, _ = conn.Write(make([]byte, 8<<20))
			f.note("the server was cut off")
		}
		stream := f.open(link.OpConnect, "a.test", 22)
		f.taken()
		f.set(api.NetworkAllowlist, "a.test:22")
		f.want()
		f.set(api.NetworkAllowlist, "a.test")
		f.want("the server was cut off")
		if _, err := io.Copy(io.Discard, stream); err == nil {
			t.Error("the cut transfer looks whole")
		}
	})
}

func TestFloodOfDecisionsIsPacedAndItsListBounded(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		stop, began := f.Watch(), time.Now()
		const count = decisionBurst + decisionsPerSecond
		for i := range count {
			f.ports(fmt.Sprintf("n%d.test", i))
		}
		if took, listed, logged := time.Since(began).Round(time.Millisecond), len(stop()), len(f.taken()); took != time.Second || listed != maxDeniedListed || logged != count {
			t.Errorf("took %s, listed %d and logged %d, want 1s, %d and %d", took, listed, logged, maxDeniedListed, count)
		}
	})
}
