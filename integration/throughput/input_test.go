//go:build integration

package throughput_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestStreamedInputArrivesWholeBesideAnotherStreamAndAnUpload(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	box := d.Box(api.Spec{})

	// This one keeps the link's bypass, since its input never ends.
	endless, feed := io.Pipe()
	defer feed.Close()
	idle := d.Ctl("exec", "-i", box.ID, "--", "sh", "-c", "read -r _; touch begun; cat")
	idle.Stdin = endless
	for _, beside := range []bool{false, true} {
		if beside {
			rig.Background(t, idle)
			_, _ = io.WriteString(feed, "\n")
			box.Out("until [ -e begun ]; do sleep 0.01; done")
			_, err := d.WriteFile(t.Context(), box.ID, "file", "", strings.NewReader("x"))
			rig.Check(t, err)
		}
		digest := sha256.New()
		command := d.Ctl("exec", "-i", box.ID, "--", "sha256sum")
		command.Stdin = io.TeeReader(io.LimitReader(rand.NewChaCha8([32]byte{}), 40<<20), digest)
		rig.WantText(t, rig.Output(t, command), fmt.Sprintf("%x", digest.Sum(nil)))
	}
}

func TestAStreamThatBreaksLeavesTheInputOpenAndOneThatIsNotReadEnds(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	box := d.Box(api.Spec{})
	start := func(script string) string {
		process, err := d.StartProcess(t.Context(), box.ID, api.ProcessSpec{Command: api.Command{Shell: script}})
		rig.Check(t, err)
		return process.ID
	}

	cat := start("cat")
	if d.StreamStdin(t.Context(), box.ID, cat, iotest.ErrReader(io.ErrClosedPipe), true) == nil {
		t.Error("a broken stream gave no error")
	}
	rig.Check(t, d.StreamStdin(t.Context(), box.ID, cat, strings.NewReader("later"), true))
	var printed strings.Builder
	result, err := d.Follow(t.Context(), box.ID, cat, &printed, io.Discard)
	if rig.Check(t, err); printed.String() != "later" {
		t.Errorf("cat printed %q, and gave %+v", printed.String(), result)
	}

	err = d.StreamStdin(t.Context(), box.ID, start("head -c 1 >/dev/null"), rand.NewChaCha8([32]byte{}), true)
	rig.WantError(t, err, api.CodeConflict)
	box.Want("echo alive", "alive")
}
