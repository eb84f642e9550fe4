//go:build integration

package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestAPullIsShownWhileItIsWaitedFor(t *testing.T) {
	t.Parallel()
	rig.NeedTool(t, "tmux")
	registry := rig.StartRegistry(t, false)
	registry.Publish("a:latest")
	image := registry.Host + "/a"
	d := rig.Start(t, rig.Options{Config: fmt.Sprintf("profiles: {default: {pool: 0, images: ['%s/*']}, own: {pool: 0, image: %q}}", registry.Host, image)})
	resume := registry.Stall()
	line := "sandboxctl: pulling the image " + image + ":latest\n"
	logPath := filepath.Join(t.TempDir(), "stderr")
	log, err := os.Create(logPath)
	rig.Check(t, err)
	defer log.Close()
	logged := func() string {
		text, _ := os.ReadFile(logPath)
		return string(text)
	}

	w := openWindow(t, d.Caller, "sandboxctl create --image "+image)
	plain := d.Ctl("run", "--profile", "own", "--", "absent")
	plain.Stderr = log
	rig.Background(t, plain)

	w.await(`^Pulled [0-9.]+[KM]?i?B of 3[0-9.]*MiB, 0 of 1 layers: 127`)
	rig.Eventually(t, "the plain line has come", func() bool { return logged() == line })
	rig.WantText(t, ctl(t, d.Caller, "pulls").wants(0).stdout, image+":latest", "pulling", "0/1")
	resume()
	w.await(`^sb-[0-9a-f]+\s+status=0 restored`)
	if w.shows("Pull") {
		t.Error("the progress is still on the screen")
	}
	if status := await(t, plain).ExitStatus(); status != 127 || strings.Count(logged(), "pulling") != 1 {
		t.Errorf("run exited with %d, and said %q", status, logged())
	}
}
