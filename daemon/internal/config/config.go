// Package config reads the daemon's configuration file.
package config

import (
	"cmp"
	"time"

	"github.com/sandboxd/sandboxd/daemon/internal/document"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/kinds"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// Config is a checked configuration with every default filled in. It is never
// changed: a reload makes a new one.
type Config struct {
	// AdminGroups holds the admin group's id, if that group exists.
	AdminGroups []uint32
	Quotas      Quotas
	Retention   time.Duration
	Redis       Redis
	Profiles    map[string]*policy.Profile
	Kinds       map[string]*kinds.Kind
	// Warnings are about names that match nobody on this host.
	Warnings []string
}

// Quotas bound what is alive or stored at once.
type Quotas struct {
	All, User, Tenant    Quota
	SnapshotBytesPerUser int64
	// Buffers bounds the daemon's own memory. If All is zero, it follows from the memory that the daemon has.
	Buffers fair.Limits
}

// Quota bounds sandboxes by their number, and by the sum of their memory limits.
type Quota struct{ Sandboxes, MemoryBytes int64 }

// Redis says where redis-archive snapshots go. The URL may hold a password.
type Redis struct {
	URL, Prefix string
	TTL         time.Duration
}

// file is the configuration as it is written. A zero value was left out: the
// scalar types refuse a written zero.
type file struct {
	AdminGroup string `yaml:"admin_group"`
	Quotas     struct {
		Sandboxes          count `yaml:"sandboxes"`
		SandboxesPerUser   count `yaml:"sandboxes_per_user"`
		SandboxesPerTenant count `yaml:"sandboxes_per_tenant"`
		Memory             size  `yaml:"memory"`
		MemoryPerUser      size  `yaml:"memory_per_user"`
		MemoryPerTenant    size  `yaml:"memory_per_tenant"`
		SnapshotsPerUser   size  `yaml:"snapshots_per_user"`
		Buffers            size  `yaml:"buffers"`
		BuffersPerUser     size  `yaml:"buffers_per_user"`
		BuffersPerTenant   size  `yaml:"buffers_per_tenant"`
	} `yaml:"quotas"`
	Retention duration `yaml:"retention"`
	Snapshots struct {
		Redis       redisURL `yaml:"redis"`
		RedisPrefix string   `yaml:"redis_prefix"`
		RedisTTL    duration `yaml:"redis_ttl"`
	} `yaml:"snapshots"`
	UpstreamProxy *upstreamProxy     `yaml:"upstream_proxy"`
	Profiles      map[string]profile `yaml:"profiles"`
	Kinds         map[string]kind    `yaml:"kinds"`
}

// Load reads a configuration file. Each line of its error starts with the file's name.
func Load(path string) (config *Config, err error) {
	text, err := document.ReadText(path, document.MaxFileBytes)
	if err == nil {
		config, err = Parse(text)
	}
	if err != nil {
		return nil, document.InFile(path, err)
	}
	return config, nil
}

// Parse reads a configuration, and the keys and roots that it names. An empty one gives the built-in values.
func Parse(text string) (*Config, error) {
	var written file
	doc, err := document.Decode(text, &written)
	if err != nil {
		return nil, err
	}
	quotas := written.Quotas
	for key, bytes := range map[string]size{
		"memory": quotas.Memory, "memory_per_user": quotas.MemoryPerUser, "memory_per_tenant": quotas.MemoryPerTenant,
		"buffers": quotas.Buffers, "buffers_per_user": quotas.BuffersPerUser, "buffers_per_tenant": quotas.BuffersPerTenant,
	} {
		checkMemory(doc.At("quotas").At(key), bytes)
	}
	memory := cmp.Or(quotas.Memory, 64<<30)
	config := &Config{
		Quotas: Quotas{
			All:                  Quota{int64(cmp.Or(quotas.Sandboxes, 256)), int64(memory)},
			User:                 Quota{int64(cmp.Or(quotas.SandboxesPerUser, 64)), int64(cmp.Or(quotas.MemoryPerUser, memory))},
			Tenant:               Quota{int64(cmp.Or(quotas.SandboxesPerTenant, 16)), int64(cmp.Or(quotas.MemoryPerTenant, memory))},
			SnapshotBytesPerUser: int64(cmp.Or(quotas.SnapshotsPerUser, 10<<30)),
			Buffers: fair.Limits{
				All: int64(quotas.Buffers), User: int64(cmp.Or(quotas.BuffersPerUser, 2<<30)), Tenant: int64(cmp.Or(quotas.BuffersPerTenant, 1<<30)),
			},
		},
		Retention: written.Retention.or(168 * time.Hour),
		Redis: Redis{
			URL: string(written.Snapshots.Redis), Prefix: cmp.Or(written.Snapshots.RedisPrefix, "sandboxd"),
			TTL: written.Snapshots.RedisTTL.or(24 * time.Hour),
		},
		Profiles: map[string]*policy.Profile{},
	}
	if written.AdminGroup != "" {
		config.AdminGroups = ids(doc.At("admin_group"), []string{written.AdminGroup}, groupID)
	} else if gid, err := groupID("sandboxd-admin"); err == nil {
		config.AdminGroups = []uint32{gid}
	}

	config.Profiles[policy.DefaultProfile] = profile{}.resolve(policy.DefaultProfile, doc)
	upstream := written.UpstreamProxy.resolve(doc.At("upstream_proxy"))
	for name, entry := range written.Profiles {
		at := doc.At("profiles").At(name)
		resolved := entry.resolve(name, at)
		if len(resolved.Allow) > 0 || resolved.AllowOpen {
			resolved.Upstream = upstream
		}
		if resolved.Rules != nil && resolved.TrustFile() == "" {
			at.At("filesystem").At("read_write").Fail("network.rules need a writable place for the roots that programs trust; add /tmp")
		}
		config.Profiles[name] = resolved
	}
	config.Kinds = resolveKinds(written.Kinds, config.Profiles, doc.At("kinds"))
	config.Warnings = doc.Warnings()
	return config, doc.Err()
}
