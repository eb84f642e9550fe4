//go:build integration

package soak_test

import (
	"context"
	"fmt"

	"github.com/sandboxd/sandboxd/api"
)

func runOnADisk(ctx context.Context, u *user) error {
	token := u.token()
	name := []string{api.UserRoot, api.UserSandbox}[u.random.IntN(2)] // warm or cold
	// The listing shows that nobody has used this disk before.
	result, err := u.Run(ctx, api.Run{
		Command: api.Command{Shell: `find /var/tmp -mindepth 1; cat >/var/tmp/f; echo $(id -un) $(cat /var/tmp/f)`, Stdin: token},
		Sandbox: api.Spec{Profile: "machine", User: name},
	})
	return same("result", summary(result), fmt.Sprintln(0, name, token), err)
}

func asAnotherUser(ctx context.Context, u *user, id string) error {
	name := u.token()
	result, err := u.Exec(ctx, id, api.Command{Shell: "useradd " + name})
	if err := same("useradd", summary(result), "0 ", err); err != nil {
		return err
	}
	result, err = u.Exec(ctx, id, api.Command{Shell: "setsid sleep 600 & sleep 600", User: name, TimeoutSeconds: 0.05})
	if err := same("outcome", result.Outcome, api.OutcomeTimedOut, err); err != nil {
		return err
	}
	result, err = u.Exec(ctx, id, api.Command{Shell: "id -un; pgrep -c sleep", User: name})
	return same("user and survivors", summary(result), "1 "+name+"\n0\n", err)
}

// writePastTheDisk wants a hard quota to refuse the write, and a policed one to end the sandbox.
func writePastTheDisk(ctx context.Context, u *user, id string) error {
	result, err := u.Exec(ctx, id, api.Command{Shell: "head -c 80M /dev/zero >big && sleep 600"})
	if err := same("limits hit after "+summary(result), fmt.Sprint(result.LimitsHit), "[disk]", err); err != nil || result.SandboxAlive {
		return err
	}
	sandbox, err := u.Get(ctx, id)
	return same("the end", sandbox.EndReason, api.EndDiskExceeded, err)
}
