package config

import (
	"crypto/tls"
	"errors"
	"math"
	"net/netip"
	"regexp"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/daemon/internal/document"
)

const (
	maxPEMBytes = 256 << 10
	// maxDomainBytes leaves room for one more label in a host's name.
	maxDomainBytes = 253 - 64
)

var domainPattern = regexp.MustCompile(`^([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?\.)*[a-z]([a-z0-9-]{0,61}[a-z0-9])?$`)

// Listen describes the listener on the network.
type Listen struct {
	// Address is not valid if systemd is to pass the listener.
	Address netip.AddrPort
	// Certificate is nil for plain HTTP.
	Certificate *tls.Certificate
	Plaintext   bool
	// Domain is in lower case, and empty if there are no previews.
	Domain string
	// ProxyPort is where a proxy in front takes HTTPS, or 0.
	ProxyPort uint16
}

// CheckExposure refuses to take keys in the clear from other hosts, unless the operator has said so.
func (l *Listen) CheckExposure(address netip.Addr) error {
	if l.Certificate != nil || l.Plaintext || address.IsLoopback() {
		return nil
	}
	return errors.New("an address that is not loopback needs listen.tls, or `listen.plaintext: true` behind a proxy that has TLS")
}

type listen struct {
	Address   string       `yaml:"address"`
	TLS       *certificate `yaml:"tls"`
	Plaintext bool         `yaml:"plaintext"`
	Domain    string       `yaml:"domain"`
	ProxyPort count        `yaml:"proxy_port"`
}

func (l *listen) resolve(at document.Place) *Listen {
	if l == nil {
		return nil
	}
	out := &Listen{
		Certificate: l.TLS.resolve(at.At("tls")), Plaintext: l.Plaintext,
		Domain: strings.ToLower(strings.TrimSuffix(l.Domain, ".")), ProxyPort: uint16(l.ProxyPort),
	}
	if l.TLS != nil && l.Plaintext {
		at.At("plaintext").Fail("cannot go with tls; keep one of the two")
	}
	if l.ProxyPort > math.MaxUint16 {
		at.At("proxy_port").Fail("must be from 1 to 65535")
	}
	if l.Domain != "" && (!domainPattern.MatchString(out.Domain) || len(out.Domain) > maxDomainBytes) {
		at.At("domain").Fail("must be a domain of at most %d bytes, such as sandboxes.example.com, with no scheme, star or port", maxDomainBytes)
	} else if l.Domain != "" && out.Certificate != nil && out.Certificate.Leaf != nil && out.Certificate.Leaf.VerifyHostname("any."+out.Domain) != nil {
		at.At("domain").Warn("the certificate is not for *.%s, so browsers will refuse previews", out.Domain)
	}
	if l.Address == "" {
		return out
	}
	var err error
	if out.Address, err = netip.ParseAddrPort(l.Address); err != nil {
		at.At("address").Fail(`must be an IP address and a port, such as 0.0.0.0:7443, 127.0.0.1:7443 or "[::]:7443"`)
	} else if err := out.CheckExposure(out.Address.Addr()); err != nil {
		at.At("address").Fail("%v", err)
	}
	return out
}

type certificate struct {
	CertFile string `yaml:"cert_file"`
	KeyFile  string `yaml:"key_file"`
}

func (c *certificate) resolve(at document.Place) *tls.Certificate {
	if c == nil {
		return nil
	}
	chain, chainErr := readNamed(c.CertFile, maxPEMBytes)
	if chainErr != nil {
		at.At("cert_file").Fail("%v", chainErr)
	}
	key, keyErr := readNamed(c.KeyFile, maxPEMBytes)
	if keyErr != nil {
		at.At("key_file").Fail("%v", keyErr)
	}
	if chainErr != nil || keyErr != nil {
		return new(tls.Certificate)
	}
	pair, err := tls.X509KeyPair([]byte(chain), []byte(key))
	if err != nil {
		at.Fail("needs a certificate and its own key, as PEM with no passphrase: %v", err)
	} else if time.Now().After(pair.Leaf.NotAfter) {
		at.At("cert_file").Warn("the certificate expired on %s", pair.Leaf.NotAfter.Format(time.DateOnly))
	}
	return &pair
}
