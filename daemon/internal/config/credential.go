package config

import (
	"errors"
	"fmt"
	"io/fs"
	"net/textproto"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sandboxd/sandboxd/daemon/internal/document"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

const maxKeyBytes = 16 << 10

// No message here quotes a value, since a key may have been pasted in place of any.
type credential struct {
	Header  string `yaml:"header"`
	Prefix  string `yaml:"prefix"`
	File    string `yaml:"file"`
	Systemd string `yaml:"systemd"`
}

func (c *credential) resolve(at document.Place) *policy.Credential {
	if c == nil {
		return nil
	}
	header := textproto.CanonicalMIMEHeaderKey(c.Header)
	if !httpguts.ValidHeaderFieldName(header) ||
		slices.Contains([]string{"Host", "Connection", "Content-Length", "Transfer-Encoding", "Te", "Trailer", "Upgrade"}, header) {
		at.At("header").Fail("must name a header that can carry a key, such as Authorization")
	}
	if !printable(c.Prefix) {
		at.At("prefix").Fail("must be printable ASCII")
	}
	var key string
	switch dir := os.Getenv("CREDENTIALS_DIRECTORY"); {
	case (c.File == "") == (c.Systemd == ""):
		at.Fail("needs exactly one of file and systemd")
	case c.File != "":
		key = readKey(at.At("file"), c.File)
	case !policy.ValidName(c.Systemd):
		at.At("systemd").Fail("a credential's name is %s", policy.NameRule)
	case dir == "":
		at.At("systemd").Fail("$CREDENTIALS_DIRECTORY is not set; give the service a LoadCredential= and restart it, or for a check by hand pass --credentials")
	case isMissing(filepath.Join(dir, c.Systemd)):
		at.At("systemd").Fail("the service has no such credential; give it a LoadCredential= and restart it")
	default:
		key = readKey(at.At("systemd"), filepath.Join(dir, c.Systemd))
	}
	return &policy.Credential{Header: header, Prefix: c.Prefix, Key: func() string { return key }}
}

func isMissing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func printable(text string) bool {
	return !strings.ContainsFunc(text, func(c rune) bool { return c < ' ' || c > '~' })
}

func readKey(at document.Place, path string) string {
	text, err := readNamed(path, maxKeyBytes)
	switch text = strings.TrimSpace(text); {
	case err != nil:
		at.Fail("%v", err)
	case text == "":
		at.Fail("the file is empty")
	case !printable(text):
		at.Fail("the file must hold the key alone, as one line of printable ASCII")
	}
	return text
}

// readNamed reads a file that the configuration names. Its error does not quote the name.
func readNamed(path string, maxBytes int64) (string, error) {
	if !filepath.IsAbs(path) {
		return "", errors.New("must be an absolute path")
	}
	// A FIFO would hold up a reload for ever.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return "", errors.New("is not a regular file")
	}
	text, err := document.ReadText(path, maxBytes)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return "", fmt.Errorf("the file cannot be read: %w", failure.Err)
	}
	return text, err
}
