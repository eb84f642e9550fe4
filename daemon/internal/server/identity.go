package server

import (
	"errors"
	"net"
	"net/http"
	"strings"
	"syscall"
	"unicode"
	"unicode/utf8"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/gate"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

const maxTenantBytes = 120

// peer is what the kernel says of the process that connected.
type peer struct {
	known   bool
	uid     uint32
	groups  []uint32
	refusal error // why the connection is served nothing
	socket  syscall.RawConn
}

type peerKey struct{}

var errNoIdentity = api.Errorf(api.CodeForbidden, "the daemon cannot tell who you are; connect to its Unix socket directly")

func readPeer(socket *net.UnixConn) peer {
	var found peer
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			credentials, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
			if groups, groupsErr := peerGroups(fd); err == nil && groupsErr == nil {
				found = peer{known: true, uid: credentials.Uid, groups: append(groups, credentials.Gid), socket: raw}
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

// userOf names the caller by its key on the network, and by its uid on the socket, where a key counts for nothing.
func (s *Server) userOf(r *http.Request) (policy.Principal, error) {
	if gate.Socket(r.Context()) != nil {
		return s.gate.Admit(r, gate.Bearer(r))
	}
	from, _ := r.Context().Value(peerKey{}).(peer)
	if !from.known {
		return policy.Principal{}, errNoIdentity
	}
	return s.service.LocalUser(from.uid, from.groups), from.refusal
}

// principalOf returns the caller even with an error, if it knows who that is.
func (s *Server) principalOf(r *http.Request) (policy.Principal, error) {
	caller, err := s.userOf(r)
	if err != nil {
		return caller, err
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
