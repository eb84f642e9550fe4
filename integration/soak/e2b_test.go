//go:build integration

package soak_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig/e2b"
)

// parked is a sandbox whose pause was confirmed, and the token in its file.
type parked struct{ id, token string }

// throughE2B takes up the sandbox that it paused the last time, whatever has happened to the daemon since, or else
// makes one. It then pauses that with its processes, resumes it, and pauses its files for the next time.
func throughE2B(ctx context.Context, u *user) error {
	last := u.parked
	u.parked = parked{}
	path, body := "/v2/sandboxes/"+last.id+"/connect", "{}"
	if last.id == "" {
		path, body = "/v2/sandboxes", fmt.Sprintf(`{"templateID": %q}`, []string{"base", "machine"}[u.random.IntN(2)])
	}
	// Nothing tethers it, so a hang-up here could leave a sandbox until its timeout.
	box, err := u.e2b.Open(context.WithoutCancel(ctx), path, body)
	if reply, answered := errors.AsType[e2b.Reply](err); answered && reply.Status == http.StatusNotFound {
		return fmt.Errorf("a paused sandbox was lost: %w", err)
	} else if err != nil {
		return excuse(ctx, err)
	}
	token := u.token()
	if err := pauseTwice(ctx, box, last.token, token); err != nil {
		_, _ = box.Call(context.WithoutCancel(ctx), "DELETE", "/sandboxes/"+box.SandboxID, "")
		return err
	}
	if last.id == "" || u.random.IntN(2) == 0 {
		u.parked = parked{box.SandboxID, token}
		return nil
	}
	_, err = box.Call(ctx, "DELETE", "/sandboxes/"+box.SandboxID, "")
	return excuse(ctx, err)
}

func pauseTwice(ctx context.Context, box e2b.Client, before, token string) error {
	at := "/sandboxes/" + box.SandboxID
	found, err := box.Run(ctx, "cat f; printf "+token+" >f")
	if err := same("the file from before the pause", found, before, excuse(ctx, err)); err != nil {
		return err
	}
	if _, err := box.Call(ctx, "POST", at+"/pause", ""); err != nil {
		return excuse(ctx, err)
	}
	if _, err := box.Call(ctx, "POST", at+"/connect", ""); err != nil {
		return excuse(ctx, err)
	}
	found, err = box.Call(ctx, "GET", "/files?path=f", "")
	if err := same("the file", found, token, excuse(ctx, err)); err != nil {
		return err
	}
	_, err = box.Call(ctx, "POST", at+"/pause", `{"memory": false}`)
	return excuse(ctx, err)
}

// excuse names the kind of fault that could explain an error of this protocol's.
func excuse(ctx context.Context, err error) error {
	reply, answered := errors.AsType[e2b.Reply](err)
	switch {
	case err == nil:
		return nil
	case reply.Status == http.StatusServiceUnavailable:
		return api.Errorf(api.CodeEngineUnavailable, "%v", err)
	case !answered || reply.Status == http.StatusNotFound || reply.Status == http.StatusBadGateway:
		return errors.Join(fmt.Errorf("%w: %w", client.ErrInterrupted, err), ctx.Err())
	}
	return err
}
