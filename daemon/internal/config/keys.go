package config

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/daemon/internal/document"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// keyBytes is how much of a new key is random. So one fast hash is enough to keep it.
const keyBytes = 32

// Digest is the SHA-256 of a key's text, which the daemon never keeps.
type Digest [sha256.Size]byte

// Key is a caller that comes over the network.
type Key struct {
	Name   string
	Digest Digest
	Admin  bool
}

// Keys are found by their digests. The time of a look-up can tell only of those, and not of a key's text.
type Keys map[Digest]Key

// Find returns the key that has this text.
func (k Keys) Find(text string) (Key, bool) {
	key, found := k[sha256.Sum256([]byte(text))]
	return key, found
}

// Named returns the key that has this name.
func (k Keys) Named(name string) (Key, bool) {
	for _, key := range k {
		if key.Name == name {
			return key, true
		}
	}
	return Key{}, false
}

// NewKey returns a key's text, and the lines of configuration that admit it.
func NewKey(name, prefix string, admin bool) (text, lines string, err error) {
	if !policy.ValidName(name) {
		return "", "", fmt.Errorf("a key's name is %s", policy.NameRule)
	}
	random := make([]byte, keyBytes)
	_, _ = rand.Read(random) // never fails
	text = prefix + hex.EncodeToString(random)
	lines = fmt.Sprintf("keys:\n  %q:\n    sha256: \"%x\"\n", name, sha256.Sum256([]byte(text)))
	if admin {
		lines += "    admin: true\n"
	}
	return text, lines, nil
}

// No message here quotes a value, since a key may have been pasted in place of its hash.
type keys map[string]struct {
	SHA256 string `yaml:"sha256"`
	Admin  bool   `yaml:"admin"`
}

func (k keys) resolve(at document.Place) Keys {
	all := Keys{}
	for _, name := range slices.Sorted(maps.Keys(k)) {
		if !policy.ValidName(name) {
			at.Unnamed(name).Fail("a key's name is %s", policy.NameRule)
			continue
		}
		at := at.At(name).At("sha256")
		sum, err := hex.DecodeString(strings.TrimSpace(k[name].SHA256))
		if err != nil || len(sum) != sha256.Size {
			at.Fail("must be the SHA-256 of the key, as 64 hex digits, and not the key itself; `sandboxd new-key` prints both")
			continue
		}
		digest := Digest(sum)
		if other, taken := all[digest]; taken {
			at.Fail("is also that of %q, and one key cannot be two users", other.Name)
		}
		if digest == sha256.Sum256(nil) || digest == sha256.Sum256([]byte("\n")) {
			at.Fail("is the hash of an empty key; was a variable unset when you made it?")
		}
		all[digest] = Key{Name: name, Digest: digest, Admin: k[name].Admin}
	}
	return all
}

// addFile takes in the keys of another file, which has nothing but that section.
func (k Keys) addFile(at document.Place, path string) {
	if path == "" {
		return
	}
	more, err := readKeys(path)
	if err != nil {
		at.Fail("%s", strings.ReplaceAll(err.Error(), "\n", "; "))
		return
	}
	for digest, key := range more {
		_, nameTaken := k.Named(key.Name)
		_, keyTaken := k[digest]
		if nameTaken || keyTaken {
			at.Fail("its key %q is also in keys, by its name or its sha256; keep one of the two", key.Name)
		}
		k[digest] = key
	}
}

func readKeys(path string) (Keys, error) {
	text, err := readNamed(path, document.MaxFileBytes)
	if err != nil {
		return nil, err
	}
	var written struct {
		Keys keys `yaml:"keys"`
	}
	doc, err := document.Decode(text, &written)
	if err != nil {
		return nil, err
	}
	found := written.Keys.resolve(doc.At("keys"))
	return found, doc.Err()
}

// warnOfKeys only warns of a name that is no key's, so that removing a key takes one edit.
func (c *Config) warnOfKeys(doc document.Place) {
	check := func(at document.Place, names []string) {
		for i, name := range names {
			if _, found := c.Keys.Named(name); !found {
				at.At("keys").Item(i).Warn("is not the name of an entry in the top-level keys, and matches nobody")
			}
		}
	}
	for name, profile := range c.Profiles {
		check(doc.At("profiles").At(name), profile.Keys)
	}
	for name, kind := range c.Kinds {
		check(doc.At("kinds").At(name), kind.Keys)
	}
	if c.Listen != nil && len(c.Keys) == 0 {
		doc.At("listen").Warn("there are no keys, so every caller over the network is refused; make one with `sandboxd new-key`")
	}
}
