package server

import "github.com/sandboxd/sandboxd/daemon/internal/service"

// on has the service find what a request names, as far as its caller may have it, and only then calls handle.
func on[T any](find func(*call) (T, error), handle func(*call, T) error) func(*call) error {
	return func(c *call) error {
		found, err := find(c)
		if err != nil {
			return err
		}
		return handle(c, found)
	}
}

// onRecord is for reading or ending a sandbox, a job's too.
func onRecord(handle func(*call, service.Record) error) func(*call) error {
	return on(func(c *call) (service.Record, error) { return c.Record(c.request.PathValue("id")) }, handle)
}

func onSandbox(handle func(*call, service.Sandbox) error) func(*call) error {
	return on(func(c *call) (service.Sandbox, error) { return c.Sandbox(c.request.PathValue("id")) }, handle)
}

func onFiles(handle func(*call, service.Files) error) func(*call) error {
	return onSandbox(func(c *call, sandbox service.Sandbox) error {
		files, err := sandbox.Files(c.ctx, c.query.Get("user"))
		if err != nil {
			return err
		}
		return handle(c, files)
	})
}

func onProcess(handle func(*call, service.Process) error) func(*call) error {
	return onSandbox(func(c *call, sandbox service.Sandbox) error {
		process, err := sandbox.Process(c.request.PathValue("process_id"))
		if err != nil {
			return err
		}
		return handle(c, process)
	})
}

func onJob(handle func(*call, service.Job) error) func(*call) error {
	return on(func(c *call) (service.Job, error) { return c.Job(c.request.PathValue("id")) }, handle)
}

func onSnapshots(handle func(*call, service.Snapshots) error) func(*call) error {
	return on(func(c *call) (service.Snapshots, error) { return c.Snapshots(c.optional("user")) }, handle)
}

func onTemplates(handle func(*call, service.Templates) error) func(*call) error {
	return on(func(c *call) (service.Templates, error) { return c.Templates(c.optional("user")) }, handle)
}
