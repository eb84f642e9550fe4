package daemon

import (
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/e2b"
	"github.com/sandboxd/sandboxd/daemon/internal/proxy"
	"github.com/sandboxd/sandboxd/daemon/internal/server"
)

// NewKey returns a new key's text, and the lines of configuration that admit it.
func NewKey(name, prefix string, admin bool) (text, lines string, err error) {
	return config.NewKey(name, prefix, admin)
}

// listenOnNetwork takes the listener that systemd passed, or else makes the configuration's. It returns nil if there is to be none.
func listenOnNetwork(settings *config.Listen, passed net.Listener) (net.Listener, error) {
	switch {
	case settings == nil && passed == nil:
		return nil, nil
	case settings == nil:
		return nil, errors.New("systemd passed a TCP listener, and the configuration has no listen; add that, or take the address out of the socket unit")
	case passed != nil:
		return passed, settings.CheckExposure(passed.Addr().(*net.TCPAddr).AddrPort().Addr())
	case !settings.Address.IsValid():
		return nil, errors.New("listen.address is required, since systemd passed no TCP listener")
	}
	// Plain "tcp" would take 0.0.0.0 to mean IPv6 as well.
	family := "tcp"
	if settings.Address.Addr().Is4() {
		family = "tcp4"
	}
	listener, err := net.Listen(family, settings.Address.String())
	if err != nil {
		return nil, fmt.Errorf("listen.address: %w", err)
	}
	return listener, nil
}

func portOf(network net.Listener) uint16 {
	if network == nil {
		return 0
	}
	return network.Addr().(*net.TCPAddr).AddrPort().Port()
}

// keepListener leaves the old listen in force if the new one needs another socket, or turns TLS on or off.
// The reload is not refused for that, or a key that it removes would go on working.
func keepListener(old, loaded *config.Config) {
	was, now := old.Listen, loaded.Listen
	if was == nil && now == nil {
		return
	}
	if was != nil && now != nil && was.Address == now.Address && (was.Certificate == nil) == (now.Certificate == nil) {
		return
	}
	loaded.Listen = was
	loaded.Warnings = append(loaded.Warnings, "listen stays as it was: adding or removing it or its tls, or a new address, takes a restart")
}

// networkServer names the protocols on the network. The first that takes a request has it.
func (d *daemon) networkServer(api *server.Server) *http.Server {
	ports := proxy.Proxy{Service: d.service, Gate: d.gate}
	foreign := e2b.New(e2b.Options{Service: d.service, Server: api, Gate: d.gate, Ports: ports, Config: d.config.Load})
	return d.gate.Server(api.HTTP.ErrorLog, proxy.Previews{Proxy: ports}, foreign, api)
}
