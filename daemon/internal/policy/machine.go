package policy

import (
	"path"
	"slices"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
)

// maxVolumes bounds what an image that a caller chose can add to a policy, and to a start.
const maxVolumes = 100

// UserGuest is a spec's user that only E2B's transport asks for. The sandbox gets the account [link.Guest],
// and is root's if its profile allows that, since E2B's callers choose a user for each command.
const UserGuest = "e2b"

// grant gives the plan the user and the debugging that a request asks for, if its profile allows them.
func (p *Plan) grant(spec api.Spec) error {
	profile := p.Profile
	p.Root = spec.User == api.UserRoot || spec.User == "" && profile.Root
	p.Debug = spec.Debug
	p.Guest = spec.User == UserGuest
	if p.Guest {
		p.Root = profile.AllowRoot && p.Limits.DiskBytes > 0
	}
	switch {
	case !slices.Contains([]string{"", api.UserSandbox, api.UserRoot, UserGuest}, spec.User):
		return api.Errorf(api.CodeInvalidRequest, "user: must be sandbox or root")
	case p.Root && !profile.AllowRoot:
		return api.Errorf(api.CodeForbidden, "user: the profile %q does not allow root; use another, or ask an admin to set its allow_root", profile.Name)
	case p.Root && p.Limits.DiskBytes == 0:
		return api.Errorf(api.CodeInvalidRequest, "user: root needs a disk; ask for limits.disk_bytes too")
	case p.Debug && !profile.AllowDebug:
		return api.Errorf(api.CodeForbidden, "debug: the profile %q does not allow it; use another, or ask an admin to set its allow_debug", profile.Name)
	}
	return nil
}

// Settle fills in what depends on the image, and on the strongest quota that the engine has.
func (p *Plan) Settle(image containers.Image, strongest api.DiskQuota) error {
	if len(image.Volumes) > maxVolumes {
		return api.Errorf(api.CodeUnenforceable, "image: it has %d VOLUMEs, and a sandbox may have %d; use another image", len(image.Volumes), maxVolumes)
	}
	if p.Limits.DiskBytes == 0 {
		return nil
	}
	if err := p.Profile.CheckQuota(strongest); err != nil {
		return err
	}
	p.Quota = strongest
	if !p.OwnWorkdir && path.IsAbs(image.WorkingDir) {
		p.Workdir = path.Clean(image.WorkingDir)
	}
	return nil
}

// HardQuotaFix says what a host needs for hard quotas.
const HardQuotaFix = "put Docker's data on XFS mounted with pquota and the overlay2 driver, or on btrfs with simple quotas (btrfs quota enable --simple) and the btrfs driver"

// CheckQuota says whether the profile's disks can be had from an engine.
func (p *Profile) CheckQuota(strongest api.DiskQuota) error {
	switch {
	case strongest == "":
		return api.Errorf(api.CodeUnenforceable, "limits.disk_bytes: this host's storage can be neither limited nor measured; ask an admin to %s", HardQuotaFix)
	case strongest != api.QuotaHard && !p.Policed:
		return api.Errorf(api.CodeUnenforceable,
			"limits.disk_bytes: this host has no hard quotas; ask an admin to set disk_quota: policed in the profile %q, or to %s", p.Name, HardQuotaFix)
	}
	return nil
}

// Reuses says whether the sandbox's container may have served its owner before, and may do so again.
// Root, a disk, a project and a debugger each leave more than a scrub could take back.
func (p *Plan) Reuses() bool {
	return p.Profile.Reuse && !p.Root && !p.Debug && p.Limits.DiskBytes == 0 && p.Project == nil && p.Persist == ""
}

// Bare returns the plan of a container that could serve this one, with nothing of the caller's in it.
func (p *Plan) Bare() *Plan {
	bare := p.Profile.DefaultPlan()
	bare.Image = p.Image
	bare.Limits = p.Limits
	bare.Root = p.Root
	bare.Debug = p.Debug
	bare.Guest = p.Guest
	return bare
}

// User is who commands run as, unless they name another.
func (p *Plan) User() link.User {
	if p.Root {
		return link.User{Name: api.UserRoot, Home: "/root"}
	}
	if p.Guest {
		return link.User{Name: link.Guest, Home: link.GuestHome}
	}
	return link.User{Name: containers.User, Home: containers.Home}
}
