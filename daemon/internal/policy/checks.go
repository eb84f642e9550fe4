package policy

import (
	"path"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/sandboxd/sandboxd/api"
)

// Limits on what a request may carry.
const (
	// MaxArgumentBytes is the kernel's limit on one argument or variable.
	MaxArgumentBytes = 128<<10 - 1
	// MaxVectorBytes bounds an argv, and each env, to half of the kernel's usual limit on both.
	MaxVectorBytes = 512 << 10
	maxLabels      = 256
	maxLabelBytes  = 64 << 10
	// MaxPathBytes is the kernel's limit on a path.
	MaxPathBytes = 4095
)

var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,127}$`)

// NameRule describes a valid name, for error messages.
const NameRule = "1 to 128 letters, digits, dots, dashes and underscores, starting with a letter or digit"

// ValidName says whether name may name a sandbox, a profile, a snapshot or a template.
func ValidName(name string) bool { return namePattern.MatchString(name) }

// CheckEnv refuses what an environment cannot hold. It never quotes a value,
// nor a bad name, which may be a whole NAME=secret.
func CheckEnv(env map[string]string) error {
	total := 0
	for name, value := range env {
		size := len(name) + 1 + len(value)
		total += size + 8 // and its pointer
		switch {
		case name == "" || strings.ContainsAny(name, "=\x00"):
			return api.Errorf(api.CodeInvalidRequest, "env: a name is empty, or holds = or a NUL byte")
		case strings.ContainsRune(value, 0):
			return api.Errorf(api.CodeInvalidRequest, "env: the value of %.64q holds a NUL byte", name)
		case size > MaxArgumentBytes:
			return api.TooLarge("env: a variable", int64(size), MaxArgumentBytes)
		}
	}
	if total > MaxVectorBytes {
		return api.TooLarge("env", int64(total), MaxVectorBytes)
	}
	return nil
}

// CheckLabels bounds labels. A value may be any text.
func CheckLabels(labels map[string]string) error {
	if len(labels) > maxLabels {
		return api.Errorf(api.CodeInvalidRequest, "labels: there may be at most %d", maxLabels)
	}
	total := 0
	for key, value := range labels {
		if key == "" || strings.Contains(key, "=") {
			return api.Errorf(api.CodeInvalidRequest, "labels: the key %.64q is empty or holds =", key)
		}
		total += len(key) + len(value)
	}
	if total > maxLabelBytes {
		return api.TooLarge("labels", int64(total), maxLabelBytes)
	}
	return nil
}

// CheckPath refuses text that cannot be a path in a sandbox.
func CheckPath(field, name string) error {
	switch {
	case name == "":
		return api.Errorf(api.CodeInvalidPath, "%s: must not be empty", field)
	case strings.ContainsRune(name, 0) || !utf8.ValidString(name):
		return api.Errorf(api.CodeInvalidPath, "%s: holds a NUL byte or is not UTF-8", field)
	case len(name) > MaxPathBytes:
		return api.Errorf(api.CodeInvalidPath, "%s: is longer than %d bytes", field, MaxPathBytes)
	}
	return nil
}

// Absolute starts a relative path at dir. It leaves ".." to the kernel, which knows about links.
func Absolute(dir, name string) string {
	switch {
	case path.IsAbs(name):
		return name
	case name == "" || name == ".":
		return dir
	}
	return strings.TrimSuffix(dir, "/") + "/" + name
}

// Within says whether a clean, absolute path is dir or lies under it.
func Within(dir, name string) bool {
	return strings.HasPrefix(name+"/", strings.TrimSuffix(dir, "/")+"/")
}
