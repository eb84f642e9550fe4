package server

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"unicode"
	"unicode/utf8"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

const (
	// maxConnections keeps one user from taking all of the daemon's descriptors.
	maxConnections = 4096
	maxTenantBytes = 120
)

// peer is what the kernel says of the process that connected, or why it is refused.
type peer struct {
	uid     uint32
	groups  []uint32
	refusal error
	socket  syscall.RawConn
}

type peerKey struct{}

// connections counts each user's open connections.
type connections struct {
	mu    sync.Mutex
	count map[uint32]int
}

// Listen wraps a Unix listener, so that the server knows who is on each connection.
func (s *Server) Listen(inner net.Listener) net.Listener { return listener{inner, &s.connections} }

type listener struct {
	net.Listener
	connections *connections
}

type conn struct {
	*net.UnixConn
	peer    peer
	uncount func()
}

func (c *conn) Close() error {
	c.uncount()
	return c.UnixConn.Close()
}

func (l listener) Accept() (net.Conn, error) {
	for {
		accepted, err := l.Listener.Accept()
		socket, isUnix := accepted.(*net.UnixConn)
		if err != nil || !isUnix {
			return accepted, err
		}
		c := &conn{UnixConn: socket, peer: readPeer(socket)}
		open := l.connections.add(c.peer.uid, 1)
		c.uncount = sync.OnceFunc(func() { l.connections.add(c.peer.uid, -1) })
		if open > maxConnections {
			c.peer.refusal = api.Errorf(api.CodeQuotaExceeded, "you hold more than %d connections to the daemon; close some", maxConnections)
		}
		if open <= 2*maxConnections {
			return c, nil
		}
		_ = c.Close()
	}
}

func (c *connections) add(uid uint32, change int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.count == nil {
		c.count = map[uint32]int{}
	}
	c.count[uid] += change
	return c.count[uid]
}

func withPeer(ctx context.Context, accepted net.Conn) context.Context {
	if c, ok := accepted.(*conn); ok {
		return context.WithValue(ctx, peerKey{}, c.peer)
	}
	return ctx
}

var errNoIdentity = api.Errorf(api.CodeForbidden, "the daemon cannot tell who you are; connect to its Unix socket directly")

func readPeer(socket *net.UnixConn) peer {
	found := peer{refusal: errNoIdentity}
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			credentials, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
			if groups, groupsErr := peerGroups(fd); err == nil && groupsErr == nil {
				found = peer{uid: credentials.Uid, groups: append(groups, credentials.Gid), socket: raw}
			}
		})
	}
	return found
}

// peerGroups asks the kernel, and so knows of groups that come from a directory service.
func peerGroups(fd uintptr) ([]uint32, error) {
	for size := uint32(64 * 4); ; {
		groups := make([]uint32, size/4)
		_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_PEERGROUPS,
			uintptr(unsafe.Pointer(&groups[0])), uintptr(unsafe.Pointer(&size)), 0)
		if errno == 0 {
			return groups[:size/4], nil
		} else if !errors.Is(errno, unix.ERANGE) { // which sets size to what is needed
			return nil, errno
		}
	}
}

func callerOf(r *http.Request, current *config.Config) (policy.Principal, error) {
	from, known := r.Context().Value(peerKey{}).(peer)
	if !known {
		return policy.Principal{}, errNoIdentity
	} else if from.refusal != nil {
		return policy.Principal{}, from.refusal
	}
	caller := policy.User(from.uid, from.groups...)
	inAdminGroup := slices.ContainsFunc(from.groups, func(gid uint32) bool { return slices.Contains(current.AdminGroups, gid) })
	// The daemon's own user could read its state anyway.
	if from.uid == 0 || int(from.uid) == os.Geteuid() || inAdminGroup {
		caller = caller.AsAdmin()
	}
	tenants := r.Header.Values(api.TenantHeader)
	if tenants == nil {
		return caller, nil
	}
	// An empty header is refused: a backend that lost its user's name must not get to see everybody's.
	if len(tenants) > 1 || !validTenant(tenants[0]) {
		return policy.Principal{}, api.Errorf(api.CodeInvalidRequest, "%s: give it once, as 1 to %d bytes of text", api.TenantHeader, maxTenantBytes)
	}
	return caller.ForTenant(tenants[0]), nil
}

func validTenant(name string) bool {
	return name != "" && len(name) <= maxTenantBytes && utf8.ValidString(name) && !strings.ContainsFunc(name, unicode.IsControl)
}
