package service_test

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
)

func TestMoveMkdirAndWatchStartAtTheWorkingDirectory(t *testing.T) {
	simulate(t, noPool, func(w world) {
		files := ok(w.sandbox(alice).Files(w.Context(), ""))
		ok(files.Write(w.Context(), "a", "", strings.NewReader("a")))
		var first api.Change

		moved := ok(files.Move(w.Context(), api.Move{From: "a", To: "b"}))
		made := ok(files.Mkdir(w.Context(), api.Mkdir{Path: "c"}))
		err := files.Watch(w.Context(), "c", false, func(change api.Change) error {
			first = change
			return io.EOF
		})

		if moved.Path != "/workspace/b" || made.Path != "/workspace/c" || first != (api.Change{Type: api.ChangeReady, Path: "/workspace/c"}) || !errors.Is(err, io.EOF) {
			w.Errorf("got %+v, %+v, %+v and %v", moved, made, first, err)
		}
		w.wantCode(errOf(files.Move(w.Context(), api.Move{From: "b"})), api.CodeInvalidPath)
		w.wantCode(errOf(files.Mkdir(w.Context(), api.Mkdir{Path: "d", Mode: "rwx"})), api.CodeInvalidRequest)
	})
}
