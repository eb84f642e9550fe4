package templates

import (
	"fmt"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// The stored format is a database of JSON records, and beside it a directory of parts.
const (
	formatVersion = "1"
	savedBucket   = "templates" // a Record, by its key
	rescueBucket  = "rescues"   // a Rescue, by its sandbox's id
)

// Key names a template. Each tenant of each user has names of its own.
type Key struct {
	UID     uint32 `json:"uid"`
	KeyName string `json:"key,omitempty"` // of the caller's key, if that is its user
	Tenant  string `json:"tenant"`
	Name    string `json:"name"`
}

// CheckName refuses what cannot name a template.
func CheckName(field, name string) error {
	if !policy.ValidName(name) {
		return api.Errorf(api.CodeInvalidRequest, "%s: must be %s", field, policy.NameRule)
	}
	return nil
}

// KeyOf returns the key of an owner's template.
func KeyOf(owner policy.Owner, name string) Key { return Key{owner.UID, owner.Key, owner.Tenant, name} }

// Owner is whose the template is.
func (k Key) Owner() policy.Owner { return policy.Owner{UID: k.UID, Key: k.KeyName, Tenant: k.Tenant} }

// Cursor orders keys by user, tenant and name.
func (k Key) Cursor() string { return userPrefix(k.Owner()) + k.Tenant + "\x00" + k.Name }

func userPrefix(user policy.Owner) string {
	if user.Key != "" {
		return user.UserID() + "\x00"
	}
	return fmt.Sprintf("%010d\x00", user.UID)
}

// Content is a filesystem: an image, what a disk has added to that, and the parts that go on top.
type Content struct {
	// Image is the name of the image that it was made from.
	Image string `json:"image"`
	// Root is nil if no disk has added anything. Image then means whatever the name stands for.
	Root  *Root  `json:"root,omitempty"`
	Parts []Part `json:"parts"`
}

// Root is an image that the engine has made of a disk.
type Root struct {
	ImageID string `json:"image_id"`
	Base    Base   `json:"base"`
	// SavedBy is the user of the sandbox whose disk it was.
	SavedBy string `json:"saved_by"`
	// Layers lie on the base, the lowest first.
	Layers []Layer `json:"layers"`
}

// Base is the image under a root's layers, with the settings that a commit does not keep.
type Base struct {
	ID         string   `json:"id"`
	Env        []string `json:"env"`
	Volumes    []string `json:"volumes"`
	WorkingDir string   `json:"working_dir"`
}

// Layer is one commit.
type Layer struct {
	Name      string `json:"name"`
	SizeBytes int64  `json:"size_bytes"`
}

// LayerBytes is the size of all of the layers.
func (r *Root) LayerBytes() (size int64) {
	for _, layer := range r.Layers {
		size += layer.SizeBytes
	}
	return size
}

// Part is an archive that is unpacked into a new sandbox.
type Part struct {
	Path string `json:"path"`
	// Replace says that it is all that the directory had: a place in memory. Otherwise it holds the disk's files with large holes.
	Replace bool `json:"replace"`
	// File is a tar under zstd, in the directory of parts. It is "" for a directory that was empty.
	File      string `json:"file"`
	SizeBytes int64  `json:"size_bytes"`
}

// pieces names all that must be kept for the content's sake.
func (c Content) pieces() (names []string) {
	for _, part := range c.Parts {
		if part.File != "" {
			names = append(names, part.File)
		}
	}
	if c.Root == nil {
		return names
	}
	for _, layer := range c.Root.Layers {
		names = append(names, layer.Name)
	}
	return append(names, c.Root.Base.ID)
}

// Record is a saved template.
type Record struct {
	Key
	ID        string    `json:"id"`
	User      string    `json:"user"`
	Profile   string    `json:"profile"`
	SizeBytes int64     `json:"size_bytes"`
	CreatedAt time.Time `json:"created_at"`
	// SandboxID is the sandbox that was saved, and Final says that it had ended.
	SandboxID string `json:"sandbox_id"`
	Final     bool   `json:"final"`
	// Note is a transport's own, and means nothing to the store.
	Note []byte `json:"note,omitempty"`
	Content
}

// Describe returns the template as callers see it.
func (r Record) Describe() api.Template {
	return api.Template{
		Name: r.Name, ID: r.ID, Image: r.Image, Profile: r.Profile, SizeBytes: r.SizeBytes, CreatedAt: r.CreatedAt, User: r.User, Tenant: r.Tenant,
	}
}

// Rescue is all that is needed, beside its container, to save a sandbox's disk after the daemon has died.
type Rescue struct {
	Key
	SandboxID string `json:"sandbox_id"`
	// Content has the image under the disk, and what the places in memory held at the start.
	Content
	// HasMemory says that the sandbox has such places.
	HasMemory bool `json:"has_memory"`
	// Room is the one that was in force, since the sweep reads no configuration.
	Room Room `json:"room"`
}

// Room is what bounds a save.
type Room struct {
	AllBytes    int64 `json:"all_bytes"`
	UserBytes   int64 `json:"user_bytes"`
	TenantBytes int64 `json:"tenant_bytes"`
	FloorBytes  int64 `json:"floor_bytes"`
}

// NewRoom takes the quotas on templates, and the floor of the engine's filesystem.
func NewRoom(quotas fair.Limits, floorBytes int64) Room {
	return Room{quotas.All, quotas.User, quotas.Tenant, floorBytes}
}

// Plus returns the room with that much more in each quota that it has.
func (r Room) Plus(bytes int64) Room {
	for _, quota := range []*int64{&r.AllBytes, &r.UserBytes, &r.TenantBytes} {
		if *quota != 0 {
			*quota += bytes
		}
	}
	return r
}
