//go:build integration

package service_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// wantCheck fails the test unless the health check has the status, and the words in its detail or fix.
func wantCheck(t *testing.T, d *rig.Daemon, name string, status api.HealthStatus, words ...string) {
	t.Helper()
	health, err := d.Health(t.Context(), name == "trial")
	rig.Check(t, err)
	at := slices.IndexFunc(health.Checks, func(check api.HealthCheck) bool { return check.Name == name })
	if at < 0 || health.Checks[at].Status != status || health.Healthy != (status != api.HealthFailed) {
		t.Fatalf("health = %+v, want %s to be %s", health, name, status)
	}
	rig.WantText(t, health.Checks[at].Detail+" "+health.Checks[at].Fix, words...)
}

func alterInfo(changes map[string]any) rig.Hook {
	return func(w http.ResponseWriter, r *http.Request, engine http.Handler) {
		if !strings.HasSuffix(r.URL.Path, "/info") {
			engine.ServeHTTP(w, r)
			return
		}
		original, info := httptest.NewRecorder(), map[string]any{}
		engine.ServeHTTP(original, r)
		_ = json.Unmarshal(original.Body.Bytes(), &info)
		maps.Copy(info, changes)
		_ = json.NewEncoder(w).Encode(info)
	}
}

func TestHealthNamesEachFaultWithItsFix(t *testing.T) {
	t.Parallel()
	proxy := rig.NewDockerProxy(t)
	d := rig.Start(t, rig.Options{DockerHost: proxy.Host})
	wantCheck(t, d, "trial", api.HealthOK)

	proxy.Use(alterInfo(map[string]any{"SecurityOptions": []string{"name=seccomp,profile=default", "name=selinux", "name=rootless"}}))
	wantCheck(t, d, "setup", api.HealthWarning, "SELinux", "rootless Docker")
	proxy.Use(alterInfo(map[string]any{"SecurityOptions": []string{}, "MemoryLimit": false}))
	wantCheck(t, d, "seccomp", api.HealthFailed)
	wantCheck(t, d, "cgroups", api.HealthFailed, "the memory controller", "cgroup_enable=memory")
	proxy.Use(nil)

	d.Reload("profiles: {default: {pool: 0, images: [sandboxd-test/absent]}}")
	wantCheck(t, d, "image sandboxd-test/absent", api.HealthWarning, "docker pull")
	d.Reload("profiles: {default: {pool: 0, image: sandboxd-test/absent}}")
	wantCheck(t, d, "image sandboxd-test/absent", api.HealthFailed, "docker pull")

	proxy.Down()
	wantCheck(t, d, "docker", api.HealthFailed, "start Docker")
	out, err := d.Ctl("doctor").CombinedOutput()
	if rig.WantText(t, string(out), "docker group"); err == nil {
		t.Error("doctor succeeded without Docker")
	}
	proxy.Up()
}
