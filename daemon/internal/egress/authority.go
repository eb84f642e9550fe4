package egress

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"slices"
	"time"

	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// authority signs for one sandbox's ruled hosts, and can sign for no others. Its keys are only ever in memory.
type authority struct {
	root         *x509.Certificate
	key, leafKey *ecdsa.PrivateKey
}

func newAuthority(domains []string) (a *authority, err error) {
	a = &authority{}
	if a.key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return nil, err
	}
	if a.leafKey, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"sandboxd"}, CommonName: "sandboxd authority " + rand.Text()},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(11, 0, 0), // past the longest max_ttl
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
		PermittedDNSDomainsCritical: true, PermittedDNSDomains: domains,
		ExcludedIPRanges: []*net.IPNet{{IP: make(net.IP, 4), Mask: make(net.IPMask, 4)}, {IP: make(net.IP, 16), Mask: make(net.IPMask, 16)}},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, a.key.Public(), a.key)
	if err != nil {
		return nil, err
	}
	a.root, err = x509.ParseCertificate(der)
	return a, err
}

// certify signs anew each time, which costs less than the handshake that it is for.
func (a *authority) certify(name string) (*tls.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{Organization: []string{"sandboxd"}}, DNSNames: []string{name},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, a.root, a.leafKey.Public(), a.key)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: a.leafKey}, err
}

// Trust gives the gate an authority for the rules' hosts, once install has made
// the sandbox trust it. It keeps the one that it has if that is for the same
// hosts, since running programs have read it. Calls must not overlap.
func (g *Gate) Trust(rules *policy.HostRules, install func(rootPEM []byte) error) (err error) {
	signer, domains := g.authority.Load(), rules.Domains()
	if signer == nil || !slices.Equal(signer.root.PermittedDNSDomains, domains) {
		if signer, err = newAuthority(domains); err != nil {
			return err
		}
	}
	if err := install(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signer.root.Raw})); err != nil {
		return err
	}
	g.authority.Store(signer)
	return nil
}
