//go:build integration

package soak_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
)

// visit comes over TLS with a key, and reads a file of its sandbox's through a preview until it revokes that.
func visit(ctx context.Context, u *user) error {
	tether, err := u.remote.CreateTethered(ctx, api.Spec{})
	if err != nil {
		return err
	}
	defer tether.Close()
	token := u.token()
	const serve = `cat >page; setsid -f python3 -m http.server -b 127.0.0.1 8000 >/dev/null 2>&1; until curl -so /dev/null 127.0.0.1:8000; do sleep 0.05; done`
	result, err := u.remote.Exec(ctx, tether.ID, api.Command{Shell: serve, Stdin: token})
	if err := same("result", summary(result), "0 ", err); err != nil {
		return err
	}
	preview, err := u.remote.CreatePreview(ctx, tether.ID, api.PreviewSpec{Port: 8000})
	if err != nil {
		return err
	}
	status, page, err := u.browse(ctx, preview.URL+"/page")
	if status == http.StatusNotFound {
		return client.ErrInterrupted // which only a kill excuses
	}
	if err := same("page", page, token, err); err != nil {
		return err
	}
	if err := u.remote.DeletePreview(ctx, tether.ID, preview.ID); err != nil {
		return err
	}
	status, _, err = u.browse(ctx, preview.URL+"/page")
	return same("status once revoked", status, http.StatusNotFound, err)
}

func (u *user) browse(ctx context.Context, url string) (status int, page string, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, "", err
	}
	var body []byte
	reply, err := u.visitor.Do(request)
	if err == nil {
		defer reply.Body.Close()
		body, err = io.ReadAll(reply.Body)
	}
	if err != nil {
		return 0, "", errors.Join(fmt.Errorf("%w: %w", client.ErrInterrupted, err), ctx.Err())
	}
	return reply.StatusCode, string(body), nil
}
