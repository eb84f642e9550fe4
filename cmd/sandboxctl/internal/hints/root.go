package hints

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/exit"
)

// readOnlyComplaints are EROFS in the words of C, and of Go and Node.
var readOnlyComplaints = []string{"Read-only file system", "read-only file system"}

// rootComplaints leave out a bare "Permission denied", which has too many other causes.
var rootComplaints = []string{
	"are you root?", // apt
	"Could not open lock file /var/lib/apt/",
	"/var/lib/apt/lists/partial is missing",
	"requires superuser privilege",            // dpkg
	"has to be run with superuser privileges", // dnf
	"cannot lock /etc/passwd",                 // useradd
	"must be run as root",
	"must be root",
	"sudo: not found",
	"sudo: command not found",
}

// machine is what a sandbox has, of all that this hint is about.
type machine struct {
	profile    api.Profile
	disk, root bool
}

// onRoot returns one line, or "" unless the program seems to have wanted root or a writable root, and is known to lack it.
func (a Adviser) onRoot(ctx context.Context, status int, command string, outputs []string) string {
	if status == 0 || a.Way == ChangeKind { // what is read-only for a job is most often its project
		return ""
	}
	wantedDisk := complains(outputs, readOnlyComplaints)
	wantedRoot := complains(outputs, rootComplaints) || status == exit.NotStarted && strings.HasPrefix(command, "sudo ")
	if !wantedDisk && !wantedRoot {
		return ""
	}
	has, known := a.machine(ctx)
	if !known || has.root || has.disk && !wantedRoot {
		return ""
	}
	return has.advice(a.Way, wantedRoot)
}

func (a Adviser) machine(ctx context.Context) (has machine, known bool) {
	if a.SandboxID == "" {
		has.profile, known = a.profile(ctx, cmp.Or(a.Spec.Profile, defaultProfile))
		has.disk = cmp.Or(a.Spec.Limits.DiskBytes, has.profile.Limits.DiskBytes) > 0
		has.root = cmp.Or(a.Spec.User, has.profile.User) == api.UserRoot
		return has, known
	}
	sandbox, err := a.Client.Get(ctx, a.SandboxID)
	if err != nil {
		return has, false
	}
	attestation, err := a.Client.Attestation(ctx, sandbox.ID)
	if err != nil {
		return has, false
	}
	has.profile, known = a.profile(ctx, sandbox.Profile)
	has.disk = sandbox.Limits.DiskBytes > 0
	has.root = attestation.Policy.UID == 0
	return has, known
}

// advice names root even for a write, since nearly all of an image belongs to root.
func (m machine) advice(way Way, wantedRoot bool) string {
	lack := "the sandbox can write only in its working directory, /tmp and its home"
	if wantedRoot {
		lack = "the sandbox has no root user"
	}
	flags := "--as root"
	if !m.disk {
		flags += " --disk SIZE"
	}
	if m.profile.AllowRoot && m.profile.MaxLimits.DiskBytes > 0 {
		return fmt.Sprintf("%s, but the profile %q permits root on a disk; %s %s", lack, m.profile.Name, way, flags)
	}
	keys := "allow_root"
	if m.profile.MaxLimits.DiskBytes == 0 {
		keys += " and max_limits.disk"
	}
	return fmt.Sprintf("%s, and the profile %q permits no root until an admin sets its %s; then %s %s", lack, m.profile.Name, keys, way, flags)
}
