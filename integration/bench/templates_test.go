//go:build bench

package bench_test

import (
	"fmt"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/image"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func startForTemplates(b *testing.B) *rig.Daemon {
	return rig.Start(b, rig.Options{Config: fmt.Sprintf(diskPool, 0)})
}

func BenchmarkTemplateSave(b *testing.B) {
	docker, d := newPlainDocker(b), startForTemplates(b)
	id, box := docker.idleRoot("sandboxd/base"), d.Box(api.Spec{})
	// New bytes each time, since Docker would find that it has the layer.
	const change = "for i in $(seq 100); do head -c 1M /dev/urandom >/srv/$i; done; sync"
	taken := alternate(7, func() samples {
		box.Out(change)
		defer rig.Eventually(b, "the image is gone", func() bool { return len(d.Layers()) == 0 })
		defer func() { rig.Check(b, d.DeleteTemplate(b.Context(), "saved", client.TemplateOptions{})) }()
		return samples{timed(func() { box.Save("saved") })}
	}, func() samples {
		docker.exec(id, nil, "bash", "-ec", change)
		var made container.CommitResponse
		var err error
		took := timed(func() { made, err = docker.ContainerCommit(b.Context(), id, container.CommitOptions{Pause: true}) })
		rig.Check(b, err)
		_, err = docker.ImageRemove(b.Context(), made.ID, image.RemoveOptions{})
		rig.Check(b, err)
		return samples{took}
	})
	within("Saving a disk with 100 MiB of changes", taken[0], "Docker's commit", taken[1], 1.2)
}

// timedCreate leaves the daemon at rest.
func timedCreate(d *rig.Daemon, spec api.Spec) func() samples {
	return func() samples {
		var box rig.Box
		defer func() { box.Delete() }()
		return samples{timed(func() { box = d.Box(spec) })}
	}
}

func BenchmarkTemplateStart(b *testing.B) {
	d := startForTemplates(b)
	box := d.Box(api.Spec{})
	box.Out("for i in $(seq 1024); do head -c 1M /dev/urandom >/workspace/$i; done")
	box.Save("large")
	box.Out("sync")
	taken := alternate(40, timedCreate(d, api.Spec{Template: "large"}), timedCreate(d, api.Spec{}))
	within("A start from a template with 1 GiB on its disk", taken[0], "A cold start with a disk", taken[1], 1.2)
}

func BenchmarkTemplateFork(b *testing.B) {
	d := startForTemplates(b)
	parent := d.Box(api.Spec{})
	const change = "head -c 20M /dev/urandom >/srv/data; sync"
	deleteAll := func(boxes []rig.Box) {
		for _, box := range boxes {
			box.Delete()
		}
	}
	taken := alternate(7, func() samples {
		parent.Out(change)
		var children []rig.Box
		defer func() { deleteAll(children) }()
		return samples{timed(func() { children = parent.Fork(api.Fork{Count: 10}) })}
	}, func() samples {
		parent.Out(change)
		var boxes []rig.Box
		defer func() { deleteAll(boxes) }()
		return samples{timed(func() {
			parent.Save("saved")
			for range 10 {
				boxes = append(boxes, d.Box(api.Spec{}))
			}
		})}
	})
	within("A fork into 10, with 20 MiB on the disk", taken[0], "That save, and 10 cold starts in turn", taken[1], 1)
}

func BenchmarkPause(b *testing.B) {
	docker, d := newPlainDocker(b), rig.Start(b, rig.Options{})
	id, box := docker.idle(1<<30), d.Box(api.Spec{})
	taken := alternate(10, rounds(10, func() {
		box.Pause()
		box.Resume()
	}), rounds(10, func() {
		rig.Check(b, docker.ContainerPause(b.Context(), id))
		rig.Check(b, docker.ContainerUnpause(b.Context(), id))
	}))
	within("Pause and resume", taken[0], "Docker's pause and unpause", taken[1], 1.3)
}
