package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func passwordFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "password")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestARegistryIsKnownByItsNormalName(t *testing.T) {
	account := "{username: ci, password_file: " + passwordFile(t, "hunter2\r\n") + "}"

	config := mustLoad(t, fmt.Sprintf("registries: {index.docker.io: %s, 'r.test:5000': %[1]s, '[::1]:5000': %[1]s}", account))

	for _, host := range []string{"docker.io", "r.test:5000", "[::1]:5000"} {
		login := config.Registries[host]
		if login == nil || login.Username != "ci" || login.Password() != "hunter2" {
			t.Fatalf("the login for %s is %v", host, login)
		}
		if printed := fmt.Sprintf("%#v", *login); strings.Contains(printed, "hunter2") {
			t.Errorf("a login prints as %s", printed)
		}
	}
}

func TestFaultsAboutImagesAreNamedAndQuoteNoPassword(t *testing.T) {
	file := passwordFile(t, "hunter2")
	account := "{username: ci, password_file: " + file + "}"
	for text, want := range map[string]string{
		"registries: {'https://ci:hunter2@r.test': " + account + "}":                       "by its host",
		"registries: {r.test/acme: " + account + "}":                                       "by its host",
		"registries: {acme: " + account + "}":                                              "by its host",
		"registries: {docker.io: " + account + ", index.docker.io: " + account + "}":       "listed twice",
		"registries: {r.test: {username: 'ci:hunter2', password_file: " + file + "}}":      "username",
		"registries: {r.test: {password_file: " + file + "}}":                              "is required",
		"registries: {r.test: {username: ci}}":                                             "absolute path",
		"registries: {r.test: {username: ci, password_file: hunter2}}":                     "absolute path",
		"registries: {r.test: {username: ci, password_file: /hunter2}}":                    "cannot be read",
		"registries: {r.test: {username: ci, password: hunter2}}":                          "password",
		"registries: {r.test: {username: ci, password_file: " + passwordFile(t, "") + "}}": "is empty",
		"quotas: {pulled_images: 50}":                                                      "at least 1MiB",
		"profiles: {default: {images: ['*.test/a']}}":                                      "a pattern for each registry",
		"profiles: {default: {images: ['sandboxd/*']}}":                                    "list each image",
		"profiles: {default: {image: 'acme/*'}}":                                           "not an image's name",
	} {
		_, err := Parse(text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s\ngave %v, want %q", text, err, want)
		}
	}
}
