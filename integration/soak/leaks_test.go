//go:build integration

package soak_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// census is what the daemon holds when it has no work.
type census struct{ descriptors, goroutines, heapBytes, collections float64 }

func (s *soak) records() []api.Sandbox {
	all, err := s.d.List(s.t.Context(), client.ListOptions{All: true})
	rig.Check(s.t, err)
	return all
}

// rest drains the daemon, waits until nothing is alive, and counts.
func (s *soak) rest() census {
	rig.Eventually(s.t, "every sandbox has ended", func() bool {
		drain, err := s.d.Drain(s.t.Context())
		rig.Check(s.t, err)
		return drain.Sandboxes+drain.Jobs == 0
	})
	s.d.AwaitNoContainers()
	for _, u := range s.users {
		u.Close()
		u.remote.Close()
	}
	s.hostile.Close()
	// The least of several looks, since a sweep or a connection may be under way in any one. They also
	// make garbage, and go on until the collector has emptied the pools of buffers, which takes it three rounds.
	least := s.count()
	rig.Eventually(s.t, "the daemon has collected its garbage", func() bool {
		var now census
		for range 20 {
			time.Sleep(5 * time.Millisecond)
			now = s.count()
			least.descriptors = min(least.descriptors, now.descriptors)
			least.goroutines = min(least.goroutines, now.goroutines)
			least.heapBytes = min(least.heapBytes, now.heapBytes)
		}
		return now.collections >= least.collections+3
	})
	_, err := s.d.Undrain(s.t.Context())
	rig.Check(s.t, err)
	return least
}

func (s *soak) count() (now census) {
	_, metrics := s.d.Raw("GET", "/metrics", "")
	for name, value := range map[string]*float64{
		"process_open_fds": &now.descriptors, "go_goroutines": &now.goroutines, "go_memstats_heap_alloc_bytes": &now.heapBytes,
		"go_gc_duration_seconds_count": &now.collections,
	} {
		_, rest, _ := strings.Cut(metrics, "\n"+name+" ")
		_, err := fmt.Sscan(rest, value)
		rig.Check(s.t, err)
	}
	return now
}

// stateFiles are all that a state directory holds once its daemon has stopped.
var stateFiles = regexp.MustCompile(`^/(lock|job-logs/[\w-]+\.log|\w+\.db|snapshots/\d+/\w+/[\w-]+\.tar\.zst)$`)

func (s *soak) wantNothingLeaked(before, between, after census) {
	t := s.t
	// The slack is for idle connections to Docker and from this test.
	if after.descriptors > before.descriptors+8 || after.goroutines > before.goroutines+16 || after.heapBytes > 2*between.heapBytes+8<<20 {
		t.Errorf("at rest the daemon held %+v, then %+v, then %+v", before, between, after)
	}
	records := s.records()
	for _, sandbox := range records {
		if sandbox.State != api.StateGone || sandbox.Cleanup.Status != api.CleanupSucceeded {
			t.Errorf("a record reads %+v, want it gone", sandbox)
		}
	}
	s.dropTemplates()
	s.d.Stop()
	defer s.d.Launch()

	rig.Check(t, filepath.WalkDir(s.d.StateDir, func(path string, entry fs.DirEntry, err error) error {
		if name := strings.TrimPrefix(path, s.d.StateDir); err == nil && !entry.IsDir() && !stateFiles.MatchString(name) {
			t.Errorf("left in the state directory: %s", name)
		}
		return err
	}))
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	rig.Check(t, err)
	for mount := range strings.Lines(string(mounts)) {
		if strings.Contains(mount, s.d.StateDir) || slices.ContainsFunc(records, func(sandbox api.Sandbox) bool {
			return sandbox.ContainerID != "" && strings.Contains(mount, sandbox.ContainerID)
		}) {
			t.Errorf("left mounted: %s", mount)
		}
	}
	if left := s.d.Containers(); len(left) > 0 {
		t.Errorf("containers left: %v", left)
	}
}
