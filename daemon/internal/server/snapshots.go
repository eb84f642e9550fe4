package server

import (
	"net/http"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

func saveSnapshot(c *call, files service.Files) error {
	var spec api.SnapshotSpec
	if err := c.decode(&spec); err != nil {
		return err
	}
	snapshot, err := files.Save(c.ctx, spec)
	return c.reply(http.StatusCreated, snapshot, err)
}

func putSnapshot(c *call, snapshots service.Snapshots) error {
	snapshot, err := snapshots.Put(c.ctx, c.query.Get("pointer"), c.body)
	return c.reply(http.StatusCreated, snapshot, err)
}

func getSnapshot(c *call, snapshots service.Snapshots) error {
	archive, err := snapshots.Get(c.ctx, c.query.Get("pointer"))
	return c.download(rawTar, archive, err)
}

func deleteSnapshot(c *call, snapshots service.Snapshots) error {
	return c.done(snapshots.Delete(c.ctx, c.query.Get("pointer")))
}

func listSnapshots(c *call, snapshots service.Snapshots) error {
	page, err := c.page(1000, 10_000)
	if err != nil {
		return err
	}
	return c.ok(snapshots.List(c.ctx, c.query.Get("scheme"), page))
}
