//go:build integration

package core_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestAnyListedImageRunsAsConfinedAsOurs(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name         string
		changes      []string
		script, want string
	}{
		{"only BusyBox", nil, `echo $0; echo kept >~/f; cat ~/f`, "sh\nkept"},
		{"a VOLUME", []string{`VOLUME ["/data", "/var/lib/db/"]`},
			`echo x >/var/lib/db/f && dd if=/dev/zero of=/data/f bs=1M count=64 2>&1 | grep -c 'No space'`, "1"},
		{"its own ENTRYPOINT, USER and ENV",
			[]string{`ENTRYPOINT ["touch", "/tmp/ran"]`, `CMD ["more"]`, "USER root", "ENV OWN=kept GOMAXPROCS=64 HOME=/root", "WORKDIR /nowhere"},
			`echo $OWN $HOME $PWD; ls /tmp`, "kept /home/sandbox /workspace"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			image := rig.NewImageName()
			rig.ImportBusyBox(t, image, "", c.changes...)
			d := rig.Start(t, rig.Options{Config: "profiles: {default: {pool: 0, image: " + image + "}}"})
			box := d.Box(api.Spec{Limits: api.Limits{MemoryBytes: 128 << 20}})

			wantConfined(box)
			box.Want(c.script, c.want)
			if rig.Kube() {
				return // wantConfined would have seen a node's directory
			}
			if kinds := rig.Docker(t, "inspect", "--format", "{{range .Mounts}}{{.Type}} {{end}}", box.ContainerID); strings.Contains(kinds, "volume") {
				t.Errorf("the container's mounts are %s, want no volume", kinds)
			}
		})
	}
}

// The registry is the test's own, so that a fault here reaches no other.
func TestTheTestsNeverPullAMissingImage(t *testing.T) {
	t.Parallel()
	var asked atomic.Int64
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		http.NotFound(w, r)
	}))
	defer registry.Close()

	for _, verb := range []string{"run", "create", "container run", "container create"} {
		out, _ := rig.DockerCommand(append(strings.Fields(verb), registry.Listener.Addr().String()+"/absent")...).CombinedOutput()
		rig.WantText(t, string(out), "No such image")
	}

	if asked.Load() != 0 {
		t.Errorf("the registry was asked %d times", asked.Load())
	}
}

func TestOnlyAConfiguredImageIsPulled(t *testing.T) {
	t.Parallel()
	rig.SkipUnlessItApplies(t)
	repository := rig.StartRegistry(t, false).Host + "/" + rig.NewImageName()
	listed, unlisted := repository+":listed", repository+":unlisted"
	rig.ImportBusyBox(t, listed, "")
	rig.Docker(t, "tag", listed, unlisted)
	rig.Docker(t, "push", "--all-tags", repository)
	rig.Docker(t, "rmi", listed, unlisted)
	d := rig.Start(t, rig.Options{Config: fmt.Sprintf("profiles: {default: {pool: 0, images: [%q, %q, sandboxd/absent]}}", listed, repository+":absent")})

	_, err := d.Create(t.Context(), api.Spec{Image: unlisted})
	rig.WantError(t, err, api.CodeForbidden, "image", unlisted)
	_, err = d.Create(t.Context(), api.Spec{Image: repository + ":absent"})
	rig.WantError(t, err, api.CodeImageNotFound, "absent")
	_, err = d.Create(t.Context(), api.Spec{Image: "sandboxd/absent"})
	rig.WantError(t, err, api.CodeEngineUnavailable, "sandboxd-build-image")
	d.Box(api.Spec{Image: listed}).Want("readlink /bin/sh", "busybox")

	if tags := rig.Docker(t, "images", "--format", "{{.Tag}}", repository); tags != "listed" {
		t.Errorf("tags on the host = %q, want only the listed one", tags)
	}
}
