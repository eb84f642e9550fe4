//go:build integration

package hosts_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// A runtime such as NVIDIA's reads the first process's environment, and adds the devices that it names.
func TestAnImagesVariablesReachCommandsAndNotTheRuntime(t *testing.T) {
	t.Parallel()
	rig.NeedRoot(t)
	source := rig.Docker(t, "create", "sandboxd/base", "true")
	t.Cleanup(func() { rig.Docker(t, "rm", source) })
	image := "sandboxd/test-" + strings.ToLower(rand.Text())
	rig.Docker(t, "commit", "--change", "ENV NVIDIA_VISIBLE_DEVICES=all AMD_VISIBLE_DEVICES=all CUDA_VERSION=12 GOGC=off", source, image)
	t.Cleanup(func() { rig.Docker(t, "rmi", "--no-prune", image) })
	d := rig.Start(t, rig.Options{Config: "profiles: {default: {pool: 0, image: " + image + "}}"})

	for range 2 { // the second start finds the image's variables remembered
		box := d.Box(api.Spec{})

		box.Want("echo $NVIDIA_VISIBLE_DEVICES $AMD_VISIBLE_DEVICES $CUDA_VERSION $GOGC", "all all 12 off")
		environ, err := os.ReadFile(fmt.Sprintf("/proc/%s/environ", rig.Docker(t, "inspect", "--format", "{{.State.Pid}}", box.ContainerID)))
		rig.Check(t, err)
		if rig.GVisor() { // where that process is the kernel
			environ = []byte(box.Out("cat /proc/1/environ"))
		}
		got := strings.Split(strings.TrimSuffix(string(environ), "\x00"), "\x00")
		got = slices.DeleteFunc(got, func(variable string) bool { return strings.HasPrefix(variable, "PATH=") })
		slices.Sort(got)
		want := []string{
			"GODEBUG=", "GOGC=25", "GOMAXPROCS=1", "GOMEMLIMIT=off", "GOTRACEBACK=none",
			"HOME=/home/sandbox", "HOSTNAME=sandbox", "NVIDIA_VISIBLE_DEVICES=void",
		}
		if !slices.Equal(got, want) {
			t.Errorf("the container started with %q, want %q", got, want)
		}
	}
}

func TestASandboxCanWriteToNoCgroupFile(t *testing.T) {
	t.Parallel()
	box := rig.Start(t, rig.Options{}).Box(api.Spec{})

	box.Want("find /sys/fs/cgroup -name cgroup.procs -print -quit | wc -l", "1")
	box.Want("find /sys/fs/cgroup ! -type l -writable", "")
}

func TestAnAgentThatCannotStartBlamesSELinuxOnlyWhereDockerUsesIt(t *testing.T) {
	t.Parallel()
	withSELinux := rig.AlterReply("/info", func(info map[string]any) {
		info["SecurityOptions"] = append(info["SecurityOptions"].([]any), "name=selinux")
	})
	// As a denial does, one fault keeps the agent from its socket, and the other from running at all.
	for name, fault := range map[string]func(config, host map[string]any){
		"no socket": func(_, host map[string]any) {
			host["Mounts"] = slices.DeleteFunc(host["Mounts"].([]any), func(mount any) bool {
				return mount.(map[string]any)["Target"] == "/.sandboxd/link"
			})
		},
		"no program": func(config, _ map[string]any) { config["Entrypoint"] = []string{"/etc/hosts"} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			failure := func(engine rig.Hook) string {
				proxy := rig.NewDockerProxy(t)
				proxy.Use(engine)
				d := rig.Start(t, rig.Options{DockerHost: proxy.Host})
				d.Raw("GET", "/v1/health", "") // so that the daemon has asked Docker what it is
				proxy.Add(rig.AlterCreate(fault))
				_, err := d.Create(t.Context(), api.Spec{})
				if err == nil {
					t.Fatal("the sandbox started")
				}
				return err.Error()
			}

			rig.WantText(t, failure(withSELinux), "SELinux", `"selinux-enabled": false`, "ausearch")
			if text := failure(nil); strings.Contains(text, "SELinux") {
				t.Errorf("without SELinux, the error is %q", text)
			}
		})
	}
}
