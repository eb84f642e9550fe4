package server

import (
	"io"
	"net/http"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/snapshots"
	"github.com/sandboxd/sandboxd/daemon/internal/workspace"
)

func (s *Server) saveSnapshot(c *call, files workspace.Workspace) error {
	var spec api.SnapshotSpec
	if err := c.decode(&spec); err != nil {
		return err
	}
	snapshot, err := files.Save(c.ctx, s.Runs.Snapshots, c.caller, spec)
	return c.reply(http.StatusCreated, snapshot, err)
}

func (s *Server) putSnapshot(c *call) error {
	snapshot, err := s.Runs.Snapshots.Save(c.ctx, c.caller, c.query.Get("pointer"), func() (io.Reader, func() []string, error) {
		archive, err := workspace.Tar(c.body)
		return archive, func() []string { return nil }, err
	})
	return c.reply(http.StatusCreated, snapshot, err)
}

func (s *Server) getSnapshot(c *call) error {
	archive, err := s.Runs.Snapshots.Read(c.ctx, c.caller, c.query.Get("pointer"))
	if err != nil {
		return err
	}
	defer archive.Close()
	return c.download(string(rawTar), -1, archive)
}

func (s *Server) deleteSnapshot(c *call) error {
	return c.done(s.Runs.Snapshots.Remove(c.ctx, c.caller, c.query.Get("pointer")))
}

func (s *Server) listSnapshots(c *call) error {
	limit, after, err := c.page(1000, 10_000)
	if err != nil {
		return err
	}
	query := snapshots.Query{Scheme: c.query.Get("scheme"), After: after, Limit: limit, Reserve: c.reserve}
	page, more, err := s.Runs.Snapshots.List(c.ctx, c.caller, query)
	list := api.SnapshotList{Snapshots: page}
	if more {
		list.NextCursor = cursorFor(snapshots.Cursor(page[len(page)-1]))
	}
	return c.reply(http.StatusOK, list, err)
}
