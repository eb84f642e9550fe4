package pulls

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandboxd/sandboxd/api"
)

// daemon has two pulls, which move a MiB a second for ten seconds.
type daemon struct {
	began time.Time
	looks int
	err   error
}

func (d *daemon) Pulls(_ context.Context, image string) ([]api.Pull, error) {
	d.looks++
	seconds := int64(time.Since(d.began) / time.Second)
	if d.err != nil || seconds >= 10 {
		return nil, d.err
	}
	list := []api.Pull{
		{Image: "another:1", State: api.PullQueued},
		{Image: "mine:1", State: api.PullPulling, Layers: 2, LayersDone: 1, DownloadedBytes: seconds << 20, TotalBytes: 10 << 20},
	}
	return slices.DeleteFunc(list, func(pull api.Pull) bool { return image != "" && image != pull.Image }), nil
}

func (d *daemon) Info(context.Context) (api.Info, error) {
	return api.Info{Profiles: []api.Profile{{Name: "default", Image: "mine:1"}, {Name: "local", Image: "here:1"}}}, nil
}

func TestWithNoTerminalOneLineNamesTheRequestsOwnPull(t *testing.T) {
	const line = "sandboxctl: pulling the image mine:1\n"
	for _, c := range []struct {
		spec      api.Spec
		lasts     time.Duration
		err       error
		want      string
		mostLooks int
	}{
		{api.Spec{Image: "mine:1"}, time.Minute, nil, line, 1},
		{api.Spec{}, time.Minute, nil, line, 2},
		{api.Spec{Profile: "local"}, time.Minute, nil, "", 12},
		{api.Spec{Image: "mine:1"}, 300 * time.Millisecond, nil, "", 0},
		{api.Spec{Image: "mine:1"}, time.Minute, api.Errorf(api.CodeNotFound, "no such route"), "", 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			var stderr strings.Builder
			d := &daemon{began: time.Now(), err: c.err}
			w := Watch(t.Context(), d, c.spec, &stderr)
			time.Sleep(c.lasts)
			w.Stop()

			if stderr.String() != c.want || d.looks > c.mostLooks {
				t.Errorf("%+v: %d looks gave %q, want at most %d and %q", c.spec, d.looks, &stderr, c.mostLooks, c.want)
			}
		})
	}
}

func TestOnATerminalProgressMovesAndIsWipedBeforeOutput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var screen strings.Builder
		w := watch(t.Context(), &daemon{began: time.Now()}, api.Spec{}, &screen, true)
		time.Sleep(3 * time.Second)

		fmt.Fprint(w.Until(&screen), "output")
		time.Sleep(time.Second)

		for _, want := range []string{"Pulled 1MiB of 10MiB, 1 of 2 layers: mine:1", "Pulled 2MiB of 10MiB"} {
			if !strings.Contains(screen.String(), want) {
				t.Errorf("the screen never showed %q: %q", want, &screen)
			}
		}
		if !strings.HasSuffix(screen.String(), "\r\x1b[Koutput") {
			t.Errorf("the screen got %q, want it wiped before the output", &screen)
		}
	})
}
