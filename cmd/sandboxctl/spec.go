package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/paths"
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
	flags.StringVarP(&spec.Workdir, "workdir", "w", "", "the working directory `DIR` (default /workspace, or with a disk the image's own)")
	flags.Var((*sizeValue)(&spec.Limits.MemoryBytes), "memory", "the memory limit, such as 512MiB; files that are not on a disk count against it")
	flags.Var((*sizeValue)(&spec.Limits.DiskBytes), "disk", "give the sandbox a writable root on a disk of this size, such as 10GiB")
	flags.Var((*sizeValue)(&spec.Limits.WorkspaceBytes), "workspace-size", "keep /workspace in memory, with this size")
	flags.Var((*sizeValue)(&spec.Limits.TmpBytes), "tmp-size", "keep /tmp in memory, with this size")
	flags.StringVar(&spec.User, "as", "", "the `USER` that programs run as: sandbox, or root, which needs a disk")
	flags.BoolVar(&spec.Debug, "debug", false, "let the sandbox's programs trace each other, as gdb and strace do")
	flags.Var((*cpusValue)(&spec.Limits.CPUs), "cpus", "the CPU limit, in cores")
	flags.Var((*countValue)(&spec.Limits.Pids), "pids", "the limit on processes and threads")
	flags.Var((*secondsValue)(&spec.TTLSeconds), "ttl", "the sandbox's lifetime, such as 30m")
	flags.Var((*secondsValue)(&spec.IdleSeconds), "idle", "end the sandbox after this long with no request and no running program")
	addNetworkFlags(cmd, &spec.Network)
	flags.StringVar(&spec.ExpectPolicy, "expect-policy", "", "refuse the sandbox unless its policy has this `HASH` (implies --lock)")
	flags.StringVar(&spec.Owner, "owner", "", "the `OWNER` that a claim on the sandbox must present")
	flags.Var((*secondsValue)(&spec.WaitSeconds), "wait", "wait this long for room under the quotas, such as 5m")
	flags.StringVar(&spec.Snapshot, "snapshot", "", "restore the snapshot `POINTER` into the working directory")
	flags.StringVar(&spec.Template, "template", "", "start from the template `NAME`, in place of an image")
	flags.StringVar(&spec.Persist, "persist", "", "start from the template `NAME` if it exists, and save to it when the sandbox ends")
	return f
}

// spec returns what the parsed flags ask for.
func (f *specFlags) spec() (spec api.Spec, err error) {
	spec = f.given
	if isImageUser(spec.User) {
		return spec, fmt.Errorf("--as %q: a sandbox's own user is sandbox or root; make it with --as root, and name the other user to exec, shell or cp", spec.User)
	}
	if spec.Template != "" && spec.Image != "" {
		return spec, errors.New("--template and --image do not go together: a template has its own image")
	}
	if paths.StartsAtHome(spec.Workdir) {
		return spec, fmt.Errorf("--workdir %q: a sandbox has no home until it is made; write it out, as /home/sandbox or /root", spec.Workdir)
	}
	if spec.Network, err = settleNetwork(spec.Network); err != nil {
		return spec, err
	}
	if spec.Env, err = parseEnv(f.env); err != nil {
		return spec, err
	}
	spec.Labels, err = parseLabels(f.labels)
	return spec, cmp.Or(err, requireUTF8("--workdir", spec.Workdir), requireUTF8("--owner", spec.Owner))
}

func addNetworkFlags(cmd *cobra.Command, network *api.Network) {
	flags := cmd.Flags()
	flags.StringVar((*string)(&network.Mode), "network", "", "the network `MODE`: none (default), allowlist or open")
	flags.StringSliceVar(&network.Allow, "allow", nil, "let the sandbox reach `HOST[:PORT]` or a CIDR (repeatable; implies --network allowlist)")
	flags.BoolVar(&network.Locked, "lock", false, "refuse every later change of the network")
}

// settleNetwork gives --allow the mode that it implies.
func settleNetwork(network api.Network) (api.Network, error) {
	if network.Allow == nil {
		return network, nil
	}
	network.Mode = cmp.Or(network.Mode, api.NetworkAllowlist)
	if network.Mode != api.NetworkAllowlist {
		return network, errors.New("--allow goes only with --network allowlist")
	}
	if len(network.Allow) == 0 {
		return network, errors.New("--allow is empty")
	}
	return network, nil
}

// isImageUser says whether only a root sandbox can have the user.
func isImageUser(user string) bool {
	return user != "" && user != api.UserSandbox && user != api.UserRoot
}

// takeImageUser returns the user of --as if it is one of the image's, and then asks for a root sandbox instead.
func (f *specFlags) takeImageUser() string {
	user := f.given.User
	if !isImageUser(user) {
		return ""
	}
	f.given.User = api.UserRoot
	return user
}

// addAsFlag adds --as to a command on a sandbox that exists.
func addAsFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("as", "", "in a root sandbox, have the rights of `USER`: a name or a uid, and optionally :GROUP")
}
