package main

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/api"
)

const envUsage = "set `NAME=VALUE`, or pass on your own NAME (repeatable)"

// specFlags are the flags of every command that makes a sandbox.
type specFlags struct {
	given       api.Spec
	env, labels []string
}

func addSpecFlags(cmd *cobra.Command) *specFlags {
	f, flags := new(specFlags), cmd.Flags()
	spec := &f.given
	flags.StringVar(&spec.Name, "name", "", "a `NAME` that serves as the sandbox's id")
	flags.StringVar(&spec.Profile, "profile", "", "the `PROFILE` that gives defaults and ceilings")
	flags.StringVar(&spec.Image, "image", "", "an `IMAGE` that the profile permits")
	flags.StringArrayVarP(&f.env, "env", "e", nil, envUsage)
	flags.StringArrayVarP(&f.labels, "label", "l", nil, "label the sandbox `KEY=VALUE` (repeatable)")
	flags.StringVarP(&spec.Workdir, "workdir", "w", "", "the working directory `DIR` (default /workspace)")
	flags.Var((*sizeValue)(&spec.Limits.MemoryBytes), "memory", "the memory limit, files included, such as 512MiB")
	flags.Var((*cpusValue)(&spec.Limits.CPUs), "cpus", "the CPU limit, in cores")
	flags.Var((*countValue)(&spec.Limits.Pids), "pids", "the limit on processes and threads")
	flags.Var((*secondsValue)(&spec.TTLSeconds), "ttl", "the sandbox's lifetime, such as 30m")
	flags.StringVar((*string)(&spec.Network.Mode), "network", "", "the network `MODE`: none (default), allowlist or open")
	flags.StringSliceVar(&spec.Network.Allow, "allow", nil, "let the sandbox reach `HOST[:PORT]` or a CIDR (repeatable; implies --network allowlist)")
	flags.StringVar(&spec.Snapshot, "snapshot", "", "restore the snapshot `POINTER` into the working directory")
	return f
}

// spec returns what the parsed flags ask for.
func (f *specFlags) spec() (spec api.Spec, err error) {
	spec = f.given
	if spec.Network.Allow != nil {
		if spec.Network.Mode = cmp.Or(spec.Network.Mode, api.NetworkAllowlist); spec.Network.Mode != api.NetworkAllowlist {
			return spec, errors.New("--allow goes only with --network allowlist")
		} else if len(spec.Network.Allow) == 0 {
			return spec, errors.New("--allow is empty")
		}
	}
	if spec.Env, err = parseEnv(f.env); err != nil {
		return spec, err
	}
	spec.Labels, err = parseLabels(f.labels)
	return spec, cmp.Or(err, requireUTF8("--workdir", spec.Workdir))
}
