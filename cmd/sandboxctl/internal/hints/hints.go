// Package hints tells a user whose program failed for want of a network, of root or of a writable root that the sandbox
// has none, and how to ask for it.
//
// The daemon never learns of such an attempt. The only evidence is what the program printed and its status. That is a
// guess, so it decides only whether to add a line, and never a status or a result. What the line says comes from the daemon.
package hints

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/exit"
)

const (
	// patience bounds how long advice may hold up a result.
	patience = 10 * time.Second
	// defaultProfile serves a spec that names none.
	defaultProfile = "default"
)

// Way is how the reader gets a sandbox that has what was lacking, as the words that lead up to the option.
type Way string

// The ways.
const (
	RunAgain   Way = "run it again with"
	NewSandbox Way = "create one with"
	RestartMCP Way = "only the user can add one, by starting `sandboxctl mcp` with"
	AttachMCP  Way = "only the user can add one, by giving `sandboxctl mcp --in` a sandbox that has"
	ChangeKind Way = "an admin can give the job's kind"
)

// Adviser knows the sandbox in which a program ran.
type Adviser struct {
	Client *client.Client
	// SandboxID names the sandbox, live or ended. Without it, Spec says what it was.
	SandboxID string
	Spec      api.Spec
	Way       Way
}

// Explain returns how a program ended, with the advice as further reasons.
// An ending that is not an [exit.Error] stays as it is.
func (a Adviser) Explain(ctx context.Context, ending error, command string, outputs ...string) error {
	end, ok := errors.AsType[exit.Error](ending)
	if !ok {
		return ending
	}
	end.Reasons = append(end.Reasons, a.Advice(ctx, end.Status, command, outputs...)...)
	return end
}

// Advice returns a line for each thing that the program seems to have wanted, and that the sandbox is known to lack.
func (a Adviser) Advice(ctx context.Context, status int, command string, outputs ...string) []string {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	lines := []string{a.onNetwork(ctx, status, command, outputs), a.onRoot(ctx, status, command, outputs)}
	return slices.DeleteFunc(lines, func(line string) bool { return line == "" })
}

// profile returns false if the daemon does not tell.
func (a Adviser) profile(ctx context.Context, name string) (api.Profile, bool) {
	info, err := a.Client.Info(ctx)
	found := slices.IndexFunc(info.Profiles, func(profile api.Profile) bool { return profile.Name == name })
	if err != nil || found < 0 {
		return api.Profile{}, false
	}
	return info.Profiles[found], true
}

// CellTexts gives the parts of a cell's result in which a complaint may stand.
func CellTexts(result api.CellResult) []string {
	texts := []string{strings.Join(result.Result, "\n"), result.Stderr}
	if result.Error != nil {
		texts = append(texts, *result.Error)
	}
	return texts
}
