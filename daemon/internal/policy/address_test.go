package policy

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/sandboxd/sandboxd/api"
)

func TestOnlyTheInternetIsPublic(t *testing.T) {
	for want, addresses := range map[bool][]string{
		true: {"1.2.3.4", "172.32.0.1", "100.128.0.1", "2600::1", "::ffff:1.2.3.4", "64:ff9b::1.2.3.4", "2002:102:304::1"},
		false: {
			"0.0.0.0", "0.1.2.3", "127.0.0.1", "127.255.0.1", "10.0.0.1", "172.16.0.1", "192.168.0.1", "169.254.169.254", "100.100.100.200",
			"168.63.129.16", "192.0.0.192", "198.18.0.1", "203.0.113.1", "224.0.0.1", "240.0.0.1", "255.255.255.255",
			"::", "::1", "fe80::1", "fd00:ec2::254", "fec0::1", "ff02::1", "2001:db8::1", "2600::1%eth0",
			// IPv4 inside IPv6: mapped, compatible, translated, NAT64 and its local form, 6to4, Teredo.
			"::ffff:127.0.0.1", "::127.0.0.1", "::ffff:0:10.0.0.1", "64:ff9b::169.254.169.254", "64:ff9b:1::10.0.0.1", "2002:7f00:1::", "2001::80ff:fffe",
		},
	} {
		for _, address := range addresses {
			if got := Public(netip.MustParseAddr(address)); got != want {
				t.Errorf("Public(%s) = %v, want %v", address, got, want)
			}
		}
	}
	if Public(netip.Addr{}) {
		t.Error("the zero address is public")
	}
}

func TestWrappingInIPv6NeverChangesAVerdict(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for range 20000 {
		var b [4]byte
		_, _ = random.Read(b[:])
		plain := netip.AddrFrom4(b)
		for _, wrapped := range [][16]byte{
			plain.As16(),
			{0, 0x64, 0xff, 0x9b, 12: b[0], b[1], b[2], b[3]},
			{0x20, 0x02, b[0], b[1], b[2], b[3], 15: 1},
		} {
			if address := netip.AddrFrom16(wrapped); Public(address) != Public(plain) {
				t.Fatalf("Public(%s) = %v, unlike %s", address, Public(address), plain)
			}
		}
	}
}

func TestOnlyTheProfileOpensAnAddressThatIsNotPublic(t *testing.T) {
	own := []netip.Addr{netip.MustParseAddr("1.1.9.9"), netip.MustParseAddr("2002:102:304::9")}
	list := func(texts ...string) api.Network { return api.Network{Mode: api.NetworkAllowlist, Allow: texts} }
	open := api.Network{Mode: api.NetworkOpen}
	for _, c := range []struct {
		name, profile string
		asked         api.Network
		host, address string
		want          bool
	}{
		{"a public address", "a.test", list("a.test"), "a.test", "1.2.3.4", true},
		{"an unlisted name", "a.test", list("a.test"), "b.test", "1.2.3.4", false},
		{"a private address", "a.test", list("a.test"), "a.test", "10.1.0.7", false},
		{"the host's own", "a.test", list("a.test"), "a.test", "1.1.9.9", false},
		{"the host's own through NAT64", "a.test", list("a.test"), "a.test", "64:ff9b::1.1.9.9", false},
		{"the host's own 6to4 address", "a.test", list("a.test"), "a.test", "2002:102:304::9", false},
		{"the host's own, named", "1.1.9.9/32", list("a.test"), "a.test", "1.1.9.9", true},
		{"in the profile's CIDR", "10.1.0.0/16", list("a.test"), "a.test", "::ffff:10.1.0.7", true},
		{"in that CIDR on another port", "10.1.0.0/16:5432", list("a.test"), "a.test", "10.1.0.7", false},
		{"a literal that the request left out", "10.1.0.0/16", list("a.test"), "10.1.0.7", "10.1.0.7", false},
		{"the whole internet is not the host", "0.0.0.0/0", list("0.0.0.0/0"), "127.0.0.1", "127.0.0.1", false},
		{"a request's own broad CIDR", "a.test", list("0.0.0.0/0"), "10.1.0.7", "10.1.0.7", false},
		{"a request's CIDR that starts public", "a.test", list("169.0.0.0/8"), "169.254.0.1", "169.254.0.1", false},
		{"the unspecified address", "0.0.0.0/8", list("a.test"), "a.test", "0.0.0.0", false},
		{"open", "a.test", open, "b.test", "1.2.3.4", true},
		{"open is public only", "10.1.0.0/16", open, "b.test", "10.1.0.7", false},
		{"open with a CIDR as well", "10.1.0.0/16", api.Network{Mode: api.NetworkOpen, Allow: []string{"10.1.0.0/24"}}, "b.test", "10.1.0.7", true},
		{"none", "a.test", api.Network{}, "a.test", "1.2.3.4", false},
	} {
		reach, err := (&Profile{Allow: rules(t, c.profile), AllowOpen: true}).Reach(c.asked)
		if got := reach.Admits(target(t, c.host, 443), netip.MustParseAddr(c.address), own); got != c.want || err != nil {
			t.Errorf("%s: admitted = %v, %v, want %v", c.name, got, err, c.want)
		}
	}
}

func TestPortsOfANameComeFromEveryRuleForIt(t *testing.T) {
	reach := Reach{Allow: rules(t, "a.test:22", "*.test:443", "a.test:443", "b.test", "10.0.0.0/8")}
	if got := reach.Ports("a.test"); !slices.Equal(got, []uint16{22, 443}) {
		t.Errorf("ports = %v, want 22 and 443", got)
	}
	if got := reach.Ports("a.org"); len(got) > 0 {
		t.Errorf("an unlisted name has the ports %v", got)
	}
}
