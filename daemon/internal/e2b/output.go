package e2b

import (
	"slices"
	"strconv"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/commands"
)

// output turns a process's output into events. It splits no character, since some SDKs decode each event by itself.
type output struct {
	events  *pulse
	tty     bool
	next    int64 // the offset that is due
	partial map[api.Stream][]byte
}

func (o *output) send(chunk commands.Chunk) error {
	// Only the caller who started a process holds it back.
	if chunk.Offset > o.next {
		return api.Errorf(codeMissed, "the process wrote faster than this connection read, and some output was missed")
	}
	o.next += int64(len(chunk.Data))
	for piece := range slices.Chunk(chunk.Data, pieceBytes) {
		whole := piece
		if !o.tty {
			piece = slices.Concat(o.partial[chunk.Stream], piece)
			whole = commands.WithoutPartialEnd(piece)
			o.partial[chunk.Stream] = slices.Clone(piece[len(whole):])
		}
		if err := o.event(chunk.Stream, whole); err != nil {
			return err
		}
	}
	return nil
}

// finish sends what looked like the start of a character.
func (o *output) finish() error {
	for stream, rest := range o.partial {
		if err := o.event(stream, rest); err != nil {
			return err
		}
	}
	return nil
}

func (o *output) event(stream api.Stream, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	name := string(stream)
	if o.tty {
		name = "pty"
	}
	return o.events.send(processEvent("data", object{name: data}))
}

func exitStatus(code int) string { return "exit status " + strconv.Itoa(code) }
