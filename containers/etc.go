package containers

import (
	"fmt"

	"github.com/sandboxd/sandboxd/containers/link"
)

// Hostname is that of every sandbox.
const Hostname = "sandbox"

// EtcFiles returns, by name, the files that may stand in for the image's in /etc. An image has no entry for our user.
func EtcFiles(spec Spec) map[string]string {
	var passwd, group string
	// Of two names for one id, programs show the first.
	if spec.Guest {
		passwd = fmt.Sprintf("%s:x:%d:%d:%[1]s:%[4]s:/bin/bash\n", link.Guest, spec.UID, spec.GID, link.GuestHome)
		group = fmt.Sprintf("%s:x:%d:\n", link.Guest, spec.GID)
	}
	passwd += "root:x:0:0:root:/root:/bin/sh\n"
	passwd += fmt.Sprintf("%s:x:%d:%d:%[1]s:%[4]s:/bin/sh\n", User, spec.UID, spec.GID, Home)
	passwd += "nobody:x:65534:65534::/nonexistent:/bin/false\n"
	group += fmt.Sprintf("root:x:0:\ntty:x:5:\n%s:x:%d:\nnogroup:x:65534:\n", User, spec.GID)
	return map[string]string{
		"hosts": link.HostsFile, "resolv.conf": link.ResolverFile, "hostname": Hostname + "\n", "passwd": passwd, "group": group,
	}
}
