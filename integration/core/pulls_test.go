//go:build integration

package core_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// pullConfig permits all under acme in one registry. Its cap holds two of the registry's images.
func pullConfig(host string) string {
	twoImages := "7MiB"
	if inContainerd() {
		twoImages = "14MiB" // it keeps each layer both packed and unpacked
	}
	return fmt.Sprintf("profiles: {default: {pool: 0, images: ['%s/acme/**']}}\nquotas: {pulled_images: %s}\n", host, twoImages)
}

// inContainerd says whether Docker keeps its images in containerd's store.
var inContainerd = sync.OnceValue(func() bool {
	status, _ := rig.DockerCommand("info", "--format", "{{.DriverStatus}}").Output()
	return strings.Contains(string(status), "containerd")
})

func withLogin(t *testing.T, host, password string) string {
	file := filepath.Join(t.TempDir(), "password")
	rig.Check(t, os.WriteFile(file, []byte(password+"\n"), 0o600))
	return pullConfig(host) + fmt.Sprintf("registries: {%q: {username: %s, password_file: %q}}", host, rig.RegistryUser, file)
}

// useImage has a sandbox start from the image, and go.
func useImage(t *testing.T, d *rig.Daemon, image string) {
	t.Helper()
	_, err := d.Delete(t.Context(), d.Box(api.Spec{Image: image}).ID)
	rig.Check(t, err)
}

func awaitDownload(t *testing.T, d *rig.Daemon, image string) {
	t.Helper()
	rig.Eventually(t, "a part has been downloaded", func() bool {
		pulls, err := d.Pulls(t.Context(), image)
		return err == nil && len(pulls) == 1 && pulls[0].DownloadedBytes > 0 && pulls[0].DownloadedBytes < pulls[0].TotalBytes
	})
}

func TestOnePullByAPatternServesAllWhoWait(t *testing.T) {
	t.Parallel()
	registry := rig.StartRegistry(t, false)
	digest := registry.Publish("acme/a/b:latest", "other/a:latest")
	image := registry.Host + "/acme/a/b"
	d := rig.Start(t, rig.Options{Config: pullConfig(registry.Host)})
	resume := registry.Stall()
	var creating sync.WaitGroup
	firstCtx, hangUp := context.WithCancel(t.Context())
	creating.Go(func() { _, _ = d.Create(firstCtx, api.Spec{Image: image}) })
	awaitDownload(t, d, image)
	asked := registry.Asked.Load()
	for _, tenant := range []string{"a", "b"} {
		creating.Go(func() {
			if sandbox, err := d.WithTenant(tenant).Create(t.Context(), api.Spec{Image: image + ":latest"}); err != nil || sandbox.Image != image+":latest" {
				t.Errorf("Create() = %+v, %v", sandbox, err)
			}
		})
		rig.Eventually(t, "the tenant waits too", func() bool {
			pulls, _ := d.WithTenant(tenant).Pulls(t.Context(), "")
			return len(pulls) == 1
		})
	}

	hangUp()
	resume()
	creating.Wait()

	useImage(t, d, image+"@"+digest)
	_, err := d.Create(t.Context(), api.Spec{Image: registry.Host + "/other/a"})
	rig.WantError(t, err, api.CodeForbidden, "acme/**")
	if more := registry.Asked.Load() - asked; more != 0 {
		t.Errorf("the registry was asked %d more times", more)
	}
	_, err = d.Create(t.Context(), api.Spec{Image: image + ":absent"})
	if problem, _ := errors.AsType[*api.Error](err); problem == nil || problem.Code != api.CodeImageNotFound || problem.Status != 404 || problem.Retryable {
		t.Errorf("Create() with a tag that the registry lacks = %v", err)
	}
}

func TestAPullThatIsCutOffLeavesNothingAndClaimsNothing(t *testing.T) {
	t.Parallel()
	for name, cutOff := range map[string]func(*rig.Daemon, context.CancelFunc){
		"the caller hangs up":  func(_ *rig.Daemon, hangUp context.CancelFunc) { hangUp() },
		"the daemon stops":     func(d *rig.Daemon, _ context.CancelFunc) { d.Stop() },
		"the daemon is killed": func(d *rig.Daemon, _ context.CancelFunc) { d.Kill() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			registry := rig.StartRegistry(t, false)
			image := func(tag string) string { return registry.Host + "/acme/a:" + tag }
			for _, tag := range []string{"before", "cut", "1", "2"} {
				registry.Publish("acme/a:" + tag)
			}
			d := rig.Start(t, rig.Options{Config: pullConfig(registry.Host)})
			useImage(t, d, image("before"))
			resume := registry.Stall()
			ctx, hangUp := context.WithCancel(t.Context())
			defer hangUp()
			var creating sync.WaitGroup
			creating.Go(func() { _, _ = d.Create(ctx, api.Spec{Image: image("cut")}) })
			awaitDownload(t, d, image("cut"))
			rig.Eventually(t, "the download has stalled", func() bool { return registry.Stalled.Load() == 1 })

			cutOff(d, hangUp)

			creating.Wait()
			d.Kill()
			if rig.HasImage(image("cut")) {
				t.Fatal("the image is on the host")
			}
			// Had Docker gone on with ours, this pull would share its download.
			byHand := rig.DockerCommand("pull", image("cut"))
			rig.Background(t, byHand)
			rig.Eventually(t, "a second download has begun", func() bool { return registry.Stalled.Load() == 2 })
			resume()
			rig.Check(t, byHand.Wait())
			d.Launch()
			for _, tag := range []string{"cut", "1", "2"} {
				useImage(t, d, image(tag))
			}
			rig.Eventually(t, "the image from before has been removed", func() bool { return !rig.HasImage(image("before")) })
			for _, tag := range []string{"cut", "1", "2"} {
				if !rig.HasImage(image(tag)) {
					t.Errorf("%s was removed", image(tag))
				}
			}
		})
	}
}

func TestPastTheCapOnlyUnusedImagesOfOurOwnPullingGo(t *testing.T) {
	t.Parallel()
	registry := rig.StartRegistry(t, false)
	image := func(name string) string { return registry.Host + "/acme/" + name }
	digests := map[string]string{}
	for _, name := range []string{"theirs", "tagged", "stopped", "running", "by-digest", "last"} {
		digests[name] = registry.Publish("acme/" + name + ":latest")
	}
	byDigest := image("by-digest") + "@" + digests["by-digest"]
	d := rig.Start(t, rig.Options{Config: pullConfig(registry.Host)})

	rig.Docker(t, "pull", image("theirs")+"@"+digests["theirs"])
	useImage(t, d, image("theirs"))
	useImage(t, d, image("tagged"))
	rig.Docker(t, "tag", image("tagged"), image("tagged:mine"))
	useImage(t, d, image("stopped"))
	container := rig.Docker(t, "create", image("stopped"), "nothing")
	t.Cleanup(func() { rig.Docker(t, "rm", container) })
	d.Box(api.Spec{Image: image("running")})
	useImage(t, d, byDigest)
	useImage(t, d, image("last"))

	rig.Eventually(t, "the unused image has been removed", func() bool { return !rig.HasImage(byDigest) })
	for _, name := range []string{"theirs", "tagged", "stopped", "running"} {
		if !rig.HasImage(image(name)) {
			t.Errorf("the image %q was removed", name)
		}
	}
	useImage(t, d, byDigest)
}

func TestAPrivateRegistryGetsItsPassword(t *testing.T) {
	t.Parallel()
	registry := rig.StartRegistry(t, true)
	registry.Publish("acme/a:1")
	spec := api.Spec{Image: registry.Host + "/acme/a:1"}
	d := rig.Start(t, rig.Options{Config: withLogin(t, registry.Host, "outdated")})
	_, err := d.Create(t.Context(), spec)
	rig.WantError(t, err, api.CodeEngineUnavailable, "could not be pulled", "registries")

	d.Reload(withLogin(t, registry.Host, rig.RegistryPassword))

	d.Box(spec)
}

func TestAPasswordThatARegistrySendsBackIsShownNowhere(t *testing.T) {
	t.Parallel()
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, sent := r.BasicAuth()
		if !sent {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		echo := "echo " + r.Header.Get("Authorization") + " " + password
		if strings.Contains(r.URL.Path, "/json/") {
			w.Header().Set("Content-Type", "application/json")
			echo = fmt.Sprintf(`{"errors": [{"code": "UNSUPPORTED", "message": %q}]}`, echo)
		}
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprint(w, echo)
	}))
	defer registry.Close()
	host := registry.Listener.Addr().String()
	d := rig.Start(t, rig.Options{Config: withLogin(t, host, rig.RegistryPassword)})

	var shown string
	for _, name := range []string{"json", "text"} {
		_, err := d.Create(t.Context(), api.Spec{Image: host + "/acme/" + name})
		rig.WantError(t, err, api.CodeEngineUnavailable, "could not be pulled")
		shown += err.Error()
	}

	_, events := d.Raw("GET", "/v1/events", "")
	shown += events + d.Log()
	if !inContainerd() { // which quotes no reply
		rig.WantText(t, shown, "[hidden]")
	}
	for _, secret := range []string{"horse", "battery", base64.StdEncoding.EncodeToString([]byte(rig.RegistryUser + ":" + rig.RegistryPassword))} {
		if strings.Contains(shown, secret) {
			t.Errorf("%q is in %s", secret, shown)
		}
	}
}

func TestNoPullBeginsUnderTheFloor(t *testing.T) {
	t.Parallel()
	registry := rig.StartRegistry(t, false)
	d := rig.Start(t, rig.Options{Config: fmt.Sprintf("{profiles: {default: {pool: 0, images: ['%s/*']}}, quotas: {disk_floor: 1PiB}}", registry.Host)})

	_, err := d.Create(t.Context(), api.Spec{Image: registry.Host + "/a"})

	rig.WantError(t, err, api.CodeQuotaExceeded, "quotas.disk_floor")
	if asked := registry.Asked.Load(); asked != 0 {
		t.Errorf("the registry was asked %d times", asked)
	}
}
