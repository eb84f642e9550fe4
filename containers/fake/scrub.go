package fake

import (
	"strconv"

	"github.com/sandboxd/sandboxd/containers/link"
)

// Stain leaves something in the container that no scrub removes.
func (c *Container) Stain() { c.stained.Store(true) }

func (c *Container) evidence() link.Evidence {
	return link.Evidence{"stain": strconv.FormatBool(c.stained.Load())}
}

// scrub ends no program: a container with one that still runs is not scrubbed.
func (c *Container) scrub() link.Evidence {
	c.deleteFiles(func(name string) bool { return inMemory(c.Spec, name) })
	return c.evidence()
}
