// Package config reads the daemon's configuration file.
package config

import (
	"cmp"
	"time"

	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/daemon/internal/document"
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
	// Registries has the accounts for pulls, by the registry's normalised name.
	Registries map[string]*containers.Login
	// Listen is nil unless the file has that key.
	Listen *Listen
	Keys   Keys
	// E2B is nil unless that protocol is on.
	E2B *E2B
	// Kubernetes is nil if the sandboxes are Docker's.
	Kubernetes *Kubernetes
	// Warnings are about what is valid, and probably a slip.
	Warnings []string
}

// Redis says where redis-archive snapshots go. The URL may hold a password.
type Redis struct {
	URL, Prefix string
	TTL         time.Duration
}

// file is the configuration as it is written. A zero value was left out: the
// scalar types refuse a written zero.
type file struct {
	AdminGroup string   `yaml:"admin_group"`
	Quotas     quotas   `yaml:"quotas"`
	Retention  duration `yaml:"retention"`
	Snapshots  struct {
		Redis       redisURL `yaml:"redis"`
		RedisPrefix string   `yaml:"redis_prefix"`
		RedisTTL    duration `yaml:"redis_ttl"`
	} `yaml:"snapshots"`
	Listen        *listen            `yaml:"listen"`
	Keys          keys               `yaml:"keys"`
	KeysFile      string             `yaml:"keys_file"`
	Kubernetes    *kubernetes        `yaml:"kubernetes"`
	E2B           *E2B               `yaml:"e2b"`
	Registries    registries         `yaml:"registries"`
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
	config := &Config{
		Quotas:    written.Quotas.resolve(doc.At("quotas")),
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
	config.Registries = written.Registries.resolve(doc.At("registries"))
	config.Listen = written.Listen.resolve(doc.At("listen"))
	config.Keys = written.Keys.resolve(doc.At("keys"))
	config.Keys.addFile(doc.At("keys_file"), written.KeysFile)
	config.UseEngine(written.Kubernetes.resolve(doc.At("kubernetes")))
	config.checkAgainstCluster(doc)
	config.E2B = written.E2B
	config.checkE2B(doc)
	config.warnOfKeys(doc)
	config.warnOfSlips(doc)
	config.Warnings = doc.Warnings()
	return config, doc.Err()
}
