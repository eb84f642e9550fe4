package sandboxes

import (
	"bytes"
	"context"
	"errors"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

const maxRootsBytes = 2 << 20

// systemRoots are where Debian and Alpine, Fedora, SUSE and others keep theirs.
var systemRoots = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}

// prepareEgress readies the sandbox for a plan's network. Nothing gets out until the gate is updated.
func (s *Sandbox) prepareEgress(ctx context.Context, plan *policy.Plan) error {
	agent := s.machine.link
	if err := agent.EnableEgress(ctx); err != nil || !plan.Reach.Inspects() {
		return err
	}
	file := plan.Profile.TrustFile()
	if file == "" {
		return api.Errorf(api.CodeUnenforceable,
			"network: hosts with rules need a file of roots in the sandbox, and the profile %q leaves no place for it; ask an admin to add /tmp to its filesystem.read_write", plan.Profile.Name)
	}
	roots, err := imageRoots(ctx, agent, s.machine.image.Env)
	if err != nil {
		return err
	}
	return s.gate.Trust(plan.Reach.Rules, func(rootPEM []byte) error {
		_, err := agent.WriteFile(ctx, file, nil, bytes.NewReader(append(rootPEM, roots...)))
		if err == nil && plan.Root {
			_, err = agent.WriteFile(ctx, file+policy.AptSuffix, nil, strings.NewReader(`Acquire::https::CAInfo "`+file+`";`+"\n"))
		}
		if problem, ok := errors.AsType[*api.Error](err); ok {
			return api.Errorf(problem.Code, "network: cannot write the roots that hosts with rules need: %s", problem.Detail)
		}
		return err
	})
}

// imageRoots returns the roots that programs would trust without us: the
// system's, and the files that the image's own variables name.
func imageRoots(ctx context.Context, agent *link.Client, env []string) (roots []byte, err error) {
	var read []string
	add := func(name string) error {
		file, err := agent.ReadFile(ctx, name, "", new(int64(maxRootsBytes)))
		switch code := api.CodeOf(err); {
		case code == api.CodeTooLarge:
			return api.Errorf(api.CodeUnenforceable, "network: the image's roots in %s are larger than %d bytes", name, maxRootsBytes)
		case code != "" && code != api.CodeQuotaExceeded:
			return nil // programs cannot read it either
		case err != nil:
			return err
		}
		defer file.Close()
		content, err := io.ReadAll(file)
		roots = append(roots, content...)
		roots = append(roots, '\n')
		read = append(read, name)
		return err
	}
	for _, name := range systemRoots {
		if err == nil && len(read) == 0 {
			err = add(name)
		}
	}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		if err == nil && slices.Contains(policy.TrustVariables(), name) && path.IsAbs(value) && !slices.Contains(read, value) {
			err = add(value)
		}
	}
	return roots, err
}
