package main

import (
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/exit"
)

// checkWidth bounds a cell of a check that passed. One that failed is shown whole.
const checkWidth = 48

func attestCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use: "attest [flags] ID", Short: "Show each check of a sandbox's confinement, expected beside observed",
		Args: operands(1, 1), ValidArgsFunction: g.completeSandboxes(1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print the checks whole, and the policy, as JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		attestation, err := g.client().Attestation(cmd.Context(), args[0])
		if err != nil {
			return err
		} else if *asJSON {
			err = printJSON(cmd.OutOrStdout(), attestation)
		} else {
			err = printAttestation(cmd.OutOrStdout(), attestation)
		}
		if err == nil && !attestation.Passed {
			return exit.Error{Status: exit.CheckFailed, Reasons: []string{"the sandbox did not meet its policy"}}
		}
		return err
	}
	return cmd
}

func printAttestation(w io.Writer, attestation api.Attestation) error {
	rows := newTable(w, "CHECK", "RESULT", "EXPECTED", "OBSERVED")
	for _, check := range attestation.Checks {
		if !check.Passed {
			rows.row(check.Name, "FAILED", check.Expected, check.Observed)
		} else if check.Unverified {
			rows.row(check.Name, "unverified", check.Expected, check.Observed)
		} else if check.Observed == check.Expected {
			rows.row(check.Name, "ok", display.Clip(check.Expected, checkWidth), display.Clip(check.Observed, checkWidth))
		} else { // such as what best effort did not enforce
			rows.row(check.Name, "ok", display.Clip(check.Expected, checkWidth), check.Observed)
		}
	}
	if err := rows.flush(); err != nil {
		return err
	}
	for _, grant := range grants(attestation.Policy) {
		if err := display.Say(w, "%s", grant); err != nil {
			return err
		}
	}
	return display.Say(w, "Policy: %s", attestation.PolicyHash)
}

// grants has a line for each thing that a policy gives beyond the default.
func grants(policy api.Policy) (lines []string) {
	if policy.Disk != nil {
		lines = append(lines, "Disk: "+display.Size(policy.Disk.SizeBytes)+", "+string(policy.Disk.Quota))
	}
	if len(policy.Capabilities) > 0 {
		lines = append(lines, "Root: "+strings.Join(policy.Capabilities, ", "))
	}
	if policy.Debug {
		lines = append(lines, "Debug: its programs may trace each other")
	}
	if policy.Persist {
		lines = append(lines, "Persist: its files are saved when it ends")
	}
	return lines
}
