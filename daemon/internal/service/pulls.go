package service

import "github.com/sandboxd/sandboxd/api"

// Pulls lists the pulls for which the sandboxes that the caller sees are waiting. If image is not empty, only that one.
func (c *Call) Pulls(image string) api.PullList {
	return api.PullList{Pulls: c.service.options.Images.Pulls(c.caller, image)}
}
