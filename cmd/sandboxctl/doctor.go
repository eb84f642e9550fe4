package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/exit"
)

// doctorPatience leaves time for systemd to start the daemon, and for a slow host's trial.
const doctorPatience = 2 * time.Minute

func doctorCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "doctor [flags]", Short: "Check the socket, the host and a trial sandbox, and give the fix for each failure", Args: operands(0, 0)}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		health := examine(cmd.Context(), g.client())
		switch {
		case cmd.Context().Err() != nil:
			return cmd.Context().Err()
		case *asJSON:
			err = printJSON(cmd.OutOrStdout(), health)
		default:
			err = printHealth(cmd.OutOrStdout(), health)
		}
		if err == nil && !health.Healthy {
			return exit.Error{Status: exit.CheckFailed, Reasons: []string{"a check failed"}}
		}
		return err
	}
	return cmd
}

// examine puts our own checks of the socket and the daemon before the daemon's.
func examine(ctx context.Context, c *client.Client) (health api.Health) {
	ctx, cancel := context.WithTimeout(ctx, doctorPatience)
	defer cancel()
	add := func(name string, status api.HealthStatus, detail, fix string) {
		health.Checks = append(health.Checks, api.HealthCheck{Name: name, Status: status, Detail: detail, Fix: fix})
	}
	socket, err := c.Socket(ctx)
	if failure, ok := errors.AsType[*client.UnreachableError](err); ok {
		add("socket", api.HealthFailed, fmt.Sprintf("%s: %v", failure.Socket, failure.Err), failure.Fix)
		return health
	}
	add("socket", api.HealthOK, socket, "")

	var daemon api.Health
	info, err := c.Info(ctx)
	if err == nil {
		daemon, err = c.Health(ctx, true)
	}
	switch {
	case api.CodeOf(err) == api.CodeUnauthenticated:
		add("key", api.HealthFailed, err.Error(), "set SANDBOXD_KEY to a key that the daemon has")
	case err != nil:
		add("daemon", api.HealthFailed, err.Error(), "see `systemctl status sandboxd` and `journalctl -u sandboxd`")
	case info.Version != ownVersion():
		add("daemon", api.HealthWarning, fmt.Sprintf("sandboxd is %s, and sandboxctl %s", info.Version, ownVersion()),
			"after an upgrade: sandboxctl drain --wait && systemctl restart sandboxd")
	default:
		add("daemon", api.HealthOK, "sandboxd "+info.Version, "")
	}
	return api.Health{Healthy: daemon.Healthy, Checks: append(health.Checks, daemon.Checks...)}
}

func printHealth(w io.Writer, health api.Health) error {
	rows := newTable(w, "CHECK", "STATUS", "DETAIL")
	for _, check := range health.Checks {
		if rows.row(check.Name, string(check.Status), check.Detail); check.Fix != "" {
			rows.row(" ", " ", "fix: "+check.Fix)
		}
	}
	return rows.flush()
}
