// Package config reads the daemon's configuration file.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

const maxFileBytes = 4 << 20

// Config is a checked configuration with every default filled in. It is never
// changed: a reload makes a new one.
type Config struct {
	// AdminGroups holds the admin group's id, if that group exists.
	AdminGroups []uint32
	Quotas      Quotas
	Retention   time.Duration
	Redis       Redis
	Profiles    map[string]*policy.Profile
	Kinds       map[string]*policy.Kind
	// Warnings are about names that match nobody on this host.
	Warnings []string
}

// Quotas bound what is alive or stored at once.
type Quotas struct {
	All, User, Tenant    Quota
	SnapshotBytesPerUser int64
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

// readText reads a file as UTF-8, unless a byte order mark says otherwise.
func readText(path string, maxBytes int64) (string, error) {
	source, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer source.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(source, unicode.BOMOverride(transform.Nop)), maxBytes+1))
	if err == nil && int64(len(text)) > maxBytes {
		return "", fmt.Errorf("larger than the limit of %d bytes", maxBytes)
	}
	return string(text), err
}

// inFile starts each line of an error with the file's name, unless it has it.
func inFile(path string, err error) error {
	if _, named := errors.AsType[*fs.PathError](err); named || err == nil {
		return err
	}
	return errors.New(path + ": " + strings.ReplaceAll(err.Error(), "\n", "\n"+path+": "))
}

// Load reads a configuration file. Each line of its error starts with the file's name.
func Load(path string) (config *Config, err error) {
	text, err := readText(path, maxFileBytes)
	if err == nil {
		config, err = Parse(text)
	}
	if err != nil {
		return nil, inFile(path, err)
	}
	return config, nil
}

// Parse reads a configuration, and the keys and roots that it names. An empty one gives the built-in values.
func Parse(text string) (*Config, error) {
	var written file
	doc, err := decode(text, &written)
	if err != nil {
		return nil, err
	}
	quotas := written.Quotas
	for key, bytes := range map[string]size{"memory": quotas.Memory, "memory_per_user": quotas.MemoryPerUser, "memory_per_tenant": quotas.MemoryPerTenant} {
		checkMemory(doc.at("quotas").at(key), bytes)
	}
	memory := cmp.Or(quotas.Memory, 64<<30)
	config := &Config{
		Quotas: Quotas{
			All:                  Quota{int64(cmp.Or(quotas.Sandboxes, 256)), int64(memory)},
			User:                 Quota{int64(cmp.Or(quotas.SandboxesPerUser, 64)), int64(cmp.Or(quotas.MemoryPerUser, memory))},
			Tenant:               Quota{int64(cmp.Or(quotas.SandboxesPerTenant, 16)), int64(cmp.Or(quotas.MemoryPerTenant, memory))},
			SnapshotBytesPerUser: int64(cmp.Or(quotas.SnapshotsPerUser, 10<<30)),
		},
		Retention: written.Retention.or(168 * time.Hour),
		Redis: Redis{
			URL: string(written.Snapshots.Redis), Prefix: cmp.Or(written.Snapshots.RedisPrefix, "sandboxd"),
			TTL: written.Snapshots.RedisTTL.or(24 * time.Hour),
		},
		Profiles: map[string]*policy.Profile{},
	}
	if written.AdminGroup != "" {
		config.AdminGroups = doc.at("admin_group").ids([]string{written.AdminGroup}, groupID)
	} else if gid, err := groupID("sandboxd-admin"); err == nil {
		config.AdminGroups = []uint32{gid}
	}

	config.Profiles[policy.DefaultProfile] = profile{}.resolve(policy.DefaultProfile, doc)
	upstream := written.UpstreamProxy.resolve(doc.at("upstream_proxy"))
	for name, entry := range written.Profiles {
		at := doc.at("profiles").at(name)
		resolved := entry.resolve(name, at)
		if len(resolved.Allow) > 0 || resolved.AllowOpen {
			resolved.Upstream = upstream
		}
		if resolved.Rules != nil && resolved.TrustFile() == "" {
			at.at("filesystem").at("read_write").fail("network.rules need a writable place for the roots that programs trust; add /tmp")
		}
		config.Profiles[name] = resolved
	}
	config.Kinds = resolveKinds(written.Kinds, config.Profiles, doc.at("kinds"))
	config.Warnings = doc.notes.warnings()
	return config, doc.notes.err()
}
