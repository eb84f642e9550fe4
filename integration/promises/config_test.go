//go:build integration

package promises_test

import (
	"encoding/pem"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

// everyKey is the one fixture that is written, not recorded.
const everyKey = "every-key.yaml"

func TestEveryConfigurationKeyIsStillAccepted(t *testing.T) {
	eachRelease(t, wantEveryKeyUsed, func(t *testing.T, r release) {
		dir := rig.Dir(t)
		server := httptest.NewTLSServer(nil) // for its certificate
		server.Close()
		for name, content := range map[string]string{
			"config.yaml": strings.ReplaceAll(r.read(t, everyKey), "@DIR@", dir),
			"key":         "not-a-real-key",
			"roots.pem":   string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})),
		} {
			rig.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		}
		check := exec.Command(rig.Program("sandboxd"), "check-config", filepath.Join(dir, "config.yaml"))
		check.Env = append(os.Environ(), "CREDENTIALS_DIRECTORY="+dir)

		rig.WantText(t, rig.Output(t, check), "valid")
	})
}

// wantEveryKeyUsed fails for each key that the release's source declares and the fixture never names.
func wantEveryKeyUsed(t *testing.T, r release) {
	fixture := r.read(t, everyKey)
	files, err := filepath.Glob(filepath.Join(*source, "daemon/internal/config/*.go"))
	rig.Check(t, err)
	if len(files) == 0 {
		t.Fatalf("%s has no package config", *source)
	}
	for _, file := range files {
		if strings.HasPrefix(filepath.Base(file), "import") { // OpenShell's keys
			continue
		}
		code, err := os.ReadFile(file)
		rig.Check(t, err)
		for _, tag := range regexp.MustCompile(`yaml:"(\w+)"`).FindAllStringSubmatch(string(code), -1) {
			if !regexp.MustCompile(`\b` + tag[1] + `:`).MatchString(fixture) {
				t.Errorf("%s lacks the key %s of %s", r.path(everyKey), tag[1], file)
			}
		}
	}
}
