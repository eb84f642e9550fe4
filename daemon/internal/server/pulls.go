package server

func listPulls(c *call) error { return c.ok(c.Pulls(c.query.Get("image")), nil) }
