package agent

import (
	"net"
	"path"

	"github.com/sandboxd/sandboxd/containers/link"
)

// Site is how an engine has set the agent up.
type Site struct {
	// Program is the agent's path, and Dir a directory that it can read and that is not the image's.
	Program, Dir string
	// MountsNetworkFiles says that /etc/hosts and /etc/resolv.conf are in place even on a disk.
	MountsNetworkFiles bool
	// Connect yields the link's byte stream, and Bypass, which may be nil, its second.
	Connect, Bypass func() (net.Conn, error)
}

// InDocker is the site of a container that has the daemon's socket mounted.
func InDocker() Site {
	dial := func() (net.Conn, error) { return net.Dial("unix", path.Join(link.Dir, link.SocketName)) }
	return Site{Program: link.AgentPath, Dir: link.Dir, Connect: dial, Bypass: dial}
}
