//go:build integration

package soak_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// anySpec is a locked sandbox, or root on a disk.
func (u *user) anySpec() api.Spec {
	return api.Spec{Profile: []string{"default", "machine"}[u.random.IntN(2)]}
}

// withAFile runs work in a sandbox of any kind, in which the file f holds a token.
func withAFile(work func(ctx context.Context, u *user, id, token string) error) func(context.Context, *user) error {
	return func(ctx context.Context, u *user) error {
		return inSandboxOf(u.anySpec(), func(ctx context.Context, u *user, id string) error {
			token := u.token()
			if _, err := u.WriteFile(ctx, id, "f", "", strings.NewReader(token)); err != nil {
				return err
			}
			return work(ctx, u, id, token)
		})(ctx, u)
	}
}

func saveAndStart(ctx context.Context, u *user, id, token string) error {
	name := fmt.Sprint("saved-", u.number)
	if _, err := u.SaveTemplate(ctx, id, name); err != nil {
		return err
	}
	result, err := u.Run(ctx, api.Run{Command: api.Command{Shell: "cat f"}, Sandbox: api.Spec{Template: name}})
	return same("restored", summary(result), "0 "+token, err)
}

func fork(ctx context.Context, u *user, id, token string) error {
	children, err := u.Fork(ctx, id, api.Fork{Count: 2, Sandbox: api.Spec{TTLSeconds: 45}})
	for _, child := range children {
		result, failure := u.Exec(ctx, child.ID, api.Command{Shell: "cat f; rm f"})
		_, left := u.Delete(context.WithoutCancel(ctx), child.ID)
		err = cmp.Or(err, same("the fork's file", summary(result), "0 "+token, failure), left)
	}
	return err
}

// pause lasts long enough for kills and faults to fall into it.
func pause(ctx context.Context, u *user, id, token string) error {
	process, err := u.StartProcess(ctx, id, api.ProcessSpec{Command: api.Command{Shell: "cat - f"}})
	if err != nil {
		return err
	}
	sandbox, err := u.Pause(ctx, id)
	if err := same("paused", sandbox.Paused, true, err); err != nil {
		return err
	}
	time.Sleep(time.Duration(u.random.Int64N(int64(time.Second))))
	if _, err := u.Resume(ctx, id); err != nil {
		return err
	}
	if err := u.WriteStdin(ctx, id, process.ID, api.Input{Close: true}); err != nil {
		return err
	}
	var output strings.Builder
	result, err := u.Follow(ctx, id, process.ID, &output, &output)
	return same("output", summary(result)+output.String(), "0 "+token, err)
}

// keepADiary wants every entry that was confirmed to be on the disk, whatever ended its sandbox.
func keepADiary(ctx context.Context, u *user) error {
	tether, err := u.CreateTethered(ctx, api.Spec{Profile: "machine", Persist: fmt.Sprint("diary-", u.number)})
	for api.CodeOf(err) == api.CodeConflict { // the daemon has yet to see the last one's hang-up
		time.Sleep(50 * time.Millisecond)
		tether, err = u.CreateTethered(ctx, api.Spec{Profile: "machine", Persist: fmt.Sprint("diary-", u.number)})
	}
	if err != nil {
		return err
	}
	defer tether.Close()
	token := u.token()
	result, err := u.Exec(ctx, tether.ID, api.Command{Shell: "echo " + token + " >>/diary; cat /diary"})
	if err := same("outcome", result.Outcome, api.OutcomeExited, err); err != nil {
		return err
	}
	for _, entry := range u.diary {
		if !strings.Contains(result.Stdout, entry) {
			return errors.New("the diary has lost " + entry)
		}
	}
	u.diary = append(u.diary, token)
	return nil
}

// dropTemplates deletes every template, and waits until their images are gone.
func (s *soak) dropTemplates() {
	all, err := s.d.Templates(s.t.Context(), client.TemplateOptions{})
	rig.Check(s.t, err)
	for _, template := range all {
		admin := s.d.Client
		if template.Tenant != "" {
			admin = admin.WithTenant(template.Tenant)
		}
		rig.Check(s.t, admin.DeleteTemplate(s.t.Context(), template.Name, client.TemplateOptions{User: template.User}))
	}
	rig.Eventually(s.t, "no template's image is left", func() bool { return len(s.d.Layers()) == 0 })
}
