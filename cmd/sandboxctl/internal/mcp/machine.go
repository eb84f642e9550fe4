package mcp

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
)

// infoPatience bounds how long the daemon may hold up the start of a session.
const infoPatience = 10 * time.Second

// describeMachine tells the model who it is and where it can write, in sentences that each end in a space.
// A profile can give root and a disk unasked, so without the daemon's answer it says only what the spec settles.
func (s *sandbox) describeMachine(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, infoPatience)
	defer cancel()
	spec := s.spec
	info, _ := s.client.Info(ctx) // the first call of a tool reports a daemon that is down
	var profile api.Profile
	found := slices.IndexFunc(info.Profiles, func(profile api.Profile) bool { return profile.Name == cmp.Or(spec.Profile, "default") })
	if found >= 0 && s.attached == "" {
		profile = info.Profiles[found]
	}
	diskBytes := cmp.Or(spec.Limits.DiskBytes, profile.Limits.DiskBytes)
	text := describeUser(cmp.Or(spec.User, profile.User), diskBytes > 0) + describeDisk(diskBytes, info.Host.DiskQuota)
	if spec.Debug {
		text += "Debuggers and tracers can attach to your processes. "
	}
	return text
}

func describeUser(user string, hasDisk bool) string {
	switch {
	case user == api.UserRoot:
		return "You are root, and can change the system's files too. "
	case user == "":
		return ""
	case hasDisk: // the working directory may be the image's, and root's
		return "You are not root, and can write in /workspace, /tmp, your home and wherever else permissions let you. "
	}
	return "You are not root, and can write in the working directory, /tmp and your home. "
}

func describeDisk(bytes int64, quota api.DiskQuota) string {
	if bytes == 0 {
		return ""
	}
	room := "The disk has room for " + display.Size(bytes)
	switch quota {
	case api.QuotaHard:
		return room + "; past that, writes fail. "
	case api.QuotaPoliced:
		return room + "; past that, the sandbox is ended and its files are lost. "
	}
	return room + ". "
}
