package link

import "context"

// The usual user of a sandbox, and the places that are that user's.
const (
	UID       = 65532
	Home      = "/home/sandbox"
	Workspace = "/workspace"
)

// Guest is another name for the usual user, with a home of its own. Programs that were written for E2B expect both.
const (
	Guest     = "user"
	GuestHome = "/home/user"
)

// AgentPath is where the agent's program is mounted.
const AgentPath = "/.sandboxd/sandbox-agent"

// TmpFiller is a directory that keeps a disk's /tmp from being empty while gVisor starts.
const TmpFiller = "/tmp/.sandboxd-start"

// With no network, an engine writes neither of these files in /etc.
const (
	// git makes up an author's address only from a host name that has a domain.
	HostsFile    = "127.0.0.1 localhost\n127.0.0.1 sandbox.localdomain sandbox\n::1 localhost ip6-localhost ip6-loopback\n"
	ResolverFile = "nameserver 127.0.0.1\n"
)

// Disk tells an agent, which has started as root, how to ready a writable root.
type Disk struct {
	// Root says that it stays so. Otherwise it then becomes the usual user, for good.
	Root bool
	// Readied says that the image is a template of that same user's, whose owners and modes stay as they were saved.
	Readied bool
	// Guest asks for that name and its home.
	Guest bool
	// Workdir is the image's WORKDIR, which it need not hold.
	Workdir string
	// HardBytes is the most that a hard quota may let in, or 0 if there is none.
	HardBytes int64
}

// QuotaHolds is the report of a root that refuses more than its quota, and AgentClosed that of an agent which no debugger can reach.
const (
	QuotaHolds  = "the filesystem refuses more"
	AgentClosed = "not dumpable, and no child has its descriptors"
)

// Debug is the evidence from a sandbox whose commands may trace each other.
type Debug struct{ Agent string }

// User is a user of the image.
type User struct {
	Name, Home string
	UID, GID   uint32
	Groups     []uint32
}

// User looks up USER or USER:GROUP, each a name or a number, in the sandbox's files as they are now.
func (c *Client) User(ctx context.Context, name string) (User, error) {
	return call[User](ctx, c, stall, Request{Op: OpUser, User: name})
}

type userKey struct{}

// As returns a context under which a client's operations on files are a user's. Nil is the agent's own.
func As(ctx context.Context, user *User) context.Context {
	return context.WithValue(ctx, userKey{}, user)
}

func userOf(ctx context.Context) *User {
	user, _ := ctx.Value(userKey{}).(*User)
	return user
}
