package kube

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
)

// disk is measured by its own agent, since a pod that could see another's files would pass no level of Pod Security.
// Against an agent that lies there is the pod's limit on ephemeral storage, which the kubelet may be minutes late to apply.
type disk struct {
	link *link.Client
	// measuring is the CPU time that the walks have taken, which wrote nothing.
	measuring atomic.Int64
}

// OpenDisk is part of [containers.OnDisk].
func (i *instance) OpenDisk(context.Context, link.Report) (containers.Disk, error) {
	return &disk{link: i.link}, nil
}

func (d *disk) CPU(ctx context.Context) (time.Duration, error) {
	usage, err := d.link.Usage(ctx)
	return time.Duration(usage.CPUSeconds*float64(time.Second)) - time.Duration(d.measuring.Load()), err
}

func (d *disk) Measure(ctx context.Context, enoughBytes int64) (link.DiskUse, error) {
	used, err := d.link.Measure(ctx, link.Metered{EnoughBytes: enoughBytes})
	d.measuring.Add(int64(used.Took))
	return used, err
}
