// Package enginetest is the contract that every engine must keep, as tests.
package enginetest

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/seccomp"
)

// patience bounds a wait for something that must happen.
const patience = time.Minute

// Subject is an engine under test. It has the image sandboxd/base, and no container.
type Subject struct {
	containers.Engine
	// Kill ends a started container from outside, and not for lack of memory.
	Kill func(instance containers.Instance)
	// NewRegistry starts an empty one. A cluster needs none: its nodes keep the images, so that part of the contract is not its own.
	NewRegistry func() Registry
}

// Run holds an engine to its contract. Each call of open returns one that shares no containers with another.
func Run(t *testing.T, open func(t *testing.T) Subject) {
	tests := map[string]func(*suite){
		"it says who it is and that it is well":     (*suite).health,
		"an image is found or known to be missing":  (*suite).images,
		"a container is as its spec says":           (*suite).evidence,
		"the link runs commands and moves files":    (*suite).work,
		"closing the link ends the container":       (*suite).closing,
		"a removal kills, and can be repeated":      (*suite).removal,
		"a death from outside ends the link":        (*suite).death,
		"a start that was given up leaves nothing":  (*suite).hangUp,
		"it neither lists nor removes another's":    (*suite).strangers,
		"what a dead daemon left is found and goes": (*suite).leftovers,
	}
	inCluster := open(t).Describe().InCluster()
	if !inCluster {
		tests["a pull says what it brought"] = (*suite).pulls
		tests["a failed or cancelled pull leaves nothing"] = (*suite).failedPulls
		tests["only an image that nobody uses is removed"] = (*suite).imageRemoval
		tests["a kept disk becomes an image, which goes"] = (*suite).layers
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			if inCluster {
				t.Parallel() // a pod is seconds of waiting
			}
			s := &suite{T: t, engine: open(t), open: open}
			test(s)
		})
	}
}

type suite struct {
	*testing.T
	engine Subject
	open   func(*testing.T) Subject
}

func (s *suite) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *suite) await(signal <-chan struct{}, what string) {
	s.Helper()
	select {
	case <-signal:
	case <-time.After(patience):
		s.Fatalf("gave up waiting until %s", what)
	}
}

func (s *suite) policy() api.Policy {
	image, err := s.engine.FindImage(s.Context(), "sandboxd/base")
	s.check(err)
	return api.Policy{
		ImageID: image.ID, UID: containers.UID, GID: containers.UID, Seccomp: seccomp.ListFor(seccomp.Variant{}).Digest,
		Limits:   api.Limits{MemoryBytes: 64 << 20, CPUs: 1, Pids: 32},
		Writable: []api.Tmpfs{{Path: "/workspace", SizeBytes: 8 << 20}},
	}
}

func (s *suite) newID() string {
	id := "sb-" + strings.ToLower(rand.Text())
	s.Cleanup(func() { s.check(s.engine.Remove(context.WithoutCancel(s.Context()), id)) })
	return id
}

func (s *suite) start() (id string, instance containers.Instance, report link.Report) {
	id = s.newID()
	want := s.policy()
	instance, err := s.engine.Start(s.Context(), containers.NewSpec(id, want))
	s.check(err)
	s.Cleanup(func() { _ = instance.Link().Close() })
	report, err = instance.Link().Setup(s.Context(), containers.NewSetup(want, containers.Image{}))
	s.check(err)
	return id, instance, report
}

func (s *suite) wantListed(want ...containers.Listed) {
	s.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		listed, err := s.engine.List(s.Context())
		s.check(err)
		if slices.Equal(listed, want) {
			return
		}
		// A cluster's list comes from a watch, which may lag.
		if !s.engine.Describe().InCluster() || time.Now().After(deadline) {
			s.Errorf("List() = %v, want %v", listed, want)
			return
		}
	}
}

func (s *suite) health() {
	about := s.engine.Describe()
	if about.Name == "" || about.Width < 1 {
		s.Errorf("Describe() = %+v", about)
	}
	health := s.engine.Health(s.Context())
	failed := slices.ContainsFunc(health.Checks, func(check api.HealthCheck) bool { return check.Status == api.HealthFailed })
	if !health.Reachable || len(health.Checks) == 0 || failed {
		s.Errorf("Health() = %+v", health)
	}
}

func (s *suite) images() {
	found, err := s.engine.FindImage(s.Context(), "sandboxd/base")
	if err != nil || found.ID != s.policy().ImageID || found.ID == "" {
		s.Errorf("FindImage() = %+v, %v", found, err)
	}
	if _, err := s.engine.FindImage(s.Context(), "sandboxd/absent"); !errors.Is(err, containers.ErrNoImage) {
		s.Errorf("FindImage() of a missing image = %v", err)
	}
}

func (s *suite) evidence() {
	_, instance, report := s.start()
	want := s.policy()
	failed := func(check api.Check) bool { return !check.Passed }

	if checks := instance.Checks(want); len(checks) == 0 || slices.ContainsFunc(checks, failed) {
		s.Errorf("against its own policy, the checks are %+v", checks)
	}
	if report.MemoryBytes != want.Limits.MemoryBytes {
		s.Errorf("the agent sees a memory limit of %d", report.MemoryBytes)
	}
	want.Limits.MemoryBytes *= 2
	if checks := instance.Checks(want); !slices.ContainsFunc(checks, failed) {
		s.Errorf("against another policy, the checks are %+v", checks)
	}
	if usage, err := instance.Usage(s.Context()); err != nil || usage.MemoryBytes <= 0 {
		s.Errorf("Usage() = %+v, %v", usage, err)
	}
}

func (s *suite) work() {
	_, instance, _ := s.start()
	agent := instance.Link()

	process, err := agent.Start(link.Exec{Argv: []string{"cat"}, Env: []string{"PATH=/usr/bin:/bin"}, Cwd: "/", Stdin: true})
	s.check(err)
	s.check(process.Input(s.Context(), []byte("hello"), true))
	var output []byte
	exit, err := process.Wait(func(_ api.Stream, data []byte) { output = append(output, data...) })
	if err != nil || exit.Code != 0 || string(output) != "hello" {
		s.Errorf("cat gave %q, %+v, %v", output, exit, err)
	}

	content := strings.Repeat("0123456789", 100_000)
	_, err = agent.WriteFile(s.Context(), "/workspace/f", nil, strings.NewReader(content))
	s.check(err)
	file, err := agent.ReadFile(s.Context(), "/workspace/f", "", nil)
	s.check(err)
	defer file.Close()
	if read, err := io.ReadAll(file); err != nil || string(read) != content {
		s.Errorf("%d bytes came back, %v", len(read), err)
	}
}

func (s *suite) closing() {
	id, instance, _ := s.start()
	s.wantListed(containers.Listed{ContainerID: instance.ID(), SandboxID: id})
	select {
	case <-instance.Exited():
		s.Error("a running container counts as exited")
	default:
	}

	_ = instance.Link().Close()

	if exited := instance.Exited(); exited != nil {
		s.await(exited, "its processes are dead")
	}
	s.check(s.engine.Remove(s.Context(), id))
	s.wantListed()
}

func (s *suite) removal() {
	id, instance, _ := s.start()

	s.check(s.engine.Remove(s.Context(), id))

	s.await(instance.Link().Done(), "the link has ended")
	s.wantListed()
	s.check(s.engine.Remove(s.Context(), id))
	s.check(s.engine.Remove(s.Context(), s.newID()))
}

func (s *suite) death() {
	_, instance, _ := s.start()

	s.engine.Kill(instance)

	s.await(instance.Link().Done(), "the link has ended")
	if reason := instance.Ending(s.Context()).Reason; reason != api.EndLost || instance.Link().Fault() != nil {
		s.Errorf("it ended as %s, with the fault %v", reason, instance.Link().Fault())
	}
}

func (s *suite) hangUp() {
	want := s.policy()
	for _, after := range []time.Duration{0, time.Millisecond, 30 * time.Millisecond} {
		id := s.newID()
		ctx, hangUp := context.WithTimeout(s.Context(), after)
		instance, err := s.engine.Start(ctx, containers.NewSpec(id, want))
		hangUp()
		if err == nil {
			_ = instance.Link().Close()
		}

		s.check(s.engine.Remove(s.Context(), id))

		s.wantListed()
	}
}

func (s *suite) strangers() {
	id, instance, _ := s.start()
	other := &suite{T: s.T, engine: s.open(s.T)}

	other.wantListed()
	s.check(other.engine.Remove(s.Context(), id))

	s.wantListed(containers.Listed{ContainerID: instance.ID(), SandboxID: id})
}

func (s *suite) leftovers() {
	id, instance, _ := s.start()
	left := containers.Listed{ContainerID: instance.ID(), SandboxID: id}

	s.check(s.engine.RemoveListed(s.Context(), left))

	s.wantListed()
	s.check(s.engine.RemoveListed(s.Context(), left))
}
