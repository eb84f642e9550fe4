//go:build bench

package bench_test

import (
	"context"
	"io"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"
	"github.com/docker/docker/pkg/stdcopy"

	"github.com/sandboxd/sandboxd/integration/rig"
)

// plainDocker is the baseline: Docker's API on a kept-alive connection, with a sandbox's image and limits.
type plainDocker struct {
	*client.Client
	b *testing.B
	// runtime is empty for Docker's default.
	runtime string
}

func newPlainDocker(b *testing.B) plainDocker {
	docker, err := client.NewClientWithOpts(client.FromEnv, client.WithAPIVersionNegotiation())
	rig.Check(b, err)
	b.Cleanup(func() { _ = docker.Close() })
	return plainDocker{Client: docker, b: b}
}

func (p plainDocker) start(memoryBytes int64, argv ...string) (id string) {
	created, err := p.ContainerCreate(p.b.Context(), &container.Config{Image: "sandboxd/base", Cmd: argv, User: "65532:65532"}, &container.HostConfig{
		Runtime: p.runtime, NetworkMode: "none", ReadonlyRootfs: true, CapDrop: []string{"ALL"}, SecurityOpt: []string{"no-new-privileges"},
		Tmpfs:     map[string]string{"/workspace": "exec,uid=65532,mode=0755", "/tmp": "exec"},
		LogConfig: container.LogConfig{Type: "none"},
		Resources: container.Resources{Memory: memoryBytes, MemorySwap: memoryBytes, NanoCPUs: 1e9, PidsLimit: new(int64(256))},
	}, nil, nil, "")
	rig.Check(p.b, err)
	rig.Check(p.b, p.ContainerStart(p.b.Context(), created.ID, container.StartOptions{}))
	return created.ID
}

func (p plainDocker) remove(id string) {
	rig.Check(p.b, p.ContainerRemove(context.Background(), id, container.RemoveOptions{Force: true}))
}

// idle returns a container to exec in.
func (p plainDocker) idle(memoryBytes int64) (id string) {
	id = p.start(memoryBytes, "sleep", "3600")
	p.b.Cleanup(func() { p.remove(id) })
	return id
}

// runTrue creates, starts and waits, and leaves the removal to the caller.
func (p plainDocker) runTrue() (id string) {
	id = p.start(1<<30, "true")
	exited, failed := p.ContainerWait(p.b.Context(), id, container.WaitConditionNotRunning)
	select {
	case <-exited:
	case err := <-failed:
		p.b.Fatal(err)
	}
	return id
}

// exec runs argv to its end and reads its exit code. stdin may be nil.
func (p plainDocker) exec(id string, stdin io.Reader, argv ...string) {
	ctx := p.b.Context()
	created, err := p.ContainerExecCreate(ctx, id, container.ExecOptions{Cmd: argv, AttachStdin: stdin != nil, AttachStdout: true, AttachStderr: true})
	rig.Check(p.b, err)
	attached, err := p.ContainerExecAttach(ctx, created.ID, container.ExecAttachOptions{})
	rig.Check(p.b, err)
	defer attached.Close()
	if stdin != nil {
		_, err = io.Copy(attached.Conn, stdin)
		rig.Check(p.b, err)
		rig.Check(p.b, attached.CloseWrite())
	}
	_, err = stdcopy.StdCopy(io.Discard, io.Discard, attached.Reader)
	rig.Check(p.b, err)
	if ended, err := p.ContainerExecInspect(ctx, created.ID); err != nil || ended.ExitCode != 0 {
		p.b.Fatalf("%v ended with %+v, %v", argv, ended, err)
	}
}
