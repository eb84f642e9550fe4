package rig

import "github.com/sandboxd/sandboxd/api"

// Save saves the sandbox as a template.
func (b Box) Save(name string) api.Template {
	t := b.caller.t
	t.Helper()
	template, err := b.caller.SaveTemplate(t.Context(), b.ID, name)
	Check(t, err)
	return template
}

// Fork makes sandboxes that have its files.
func (b Box) Fork(fork api.Fork) (boxes []Box) {
	t := b.caller.t
	t.Helper()
	forked, err := b.caller.Fork(t.Context(), b.ID, fork)
	Check(t, err)
	for _, sandbox := range forked {
		boxes = append(boxes, Box{Sandbox: sandbox, caller: b.caller})
	}
	return boxes
}

// Pause pauses the sandbox.
func (b Box) Pause() {
	b.caller.t.Helper()
	_, err := b.caller.Pause(b.caller.t.Context(), b.ID)
	Check(b.caller.t, err)
}

// Resume resumes it.
func (b Box) Resume() {
	b.caller.t.Helper()
	_, err := b.caller.Resume(b.caller.t.Context(), b.ID)
	Check(b.caller.t, err)
}

// Delete deletes the sandbox, and waits until it is gone.
func (b Box) Delete() api.Cleanup {
	t := b.caller.t
	t.Helper()
	var cleanup api.Cleanup
	Eventually(t, "the sandbox is gone", func() bool {
		var err error
		cleanup, err = b.caller.Delete(t.Context(), b.ID)
		Check(t, err)
		return cleanup.Status == api.CleanupSucceeded
	})
	return cleanup
}

// WantSaved waits until a sandbox with a persist is gone, and fails the test unless it ended for that reason and was saved.
func (b Box) WantSaved(reason api.EndReason) {
	b.caller.t.Helper()
	b.AwaitGone(reason)
	if cleanup := b.Now().Cleanup; cleanup.Saved != api.SaveSucceeded {
		b.caller.t.Errorf("after %s, the cleanup is %+v", reason, *cleanup)
	}
}
