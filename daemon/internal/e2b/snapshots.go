package e2b

import (
	"cmp"
	"crypto/rand"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

// E2B's snapshots are the service's templates, and each can be used as the other.

type snapshotInfo struct {
	SnapshotID string   `json:"snapshotID"`
	Names      []string `json:"names"`
}

func isPaused(name string) bool { return strings.HasPrefix(name, pausedPrefix) }

func isSnapshot(name string) bool { return policy.ValidName(name) && !isPaused(name) }

// origin returns the entry of e2b.templates that a template id stands on, and the caller's snapshot, if it is one.
// For an id that is neither, it returns that id, which has no profile.
func (c *call) origin(id string) (base, saved string, err error) {
	listed := c.templateIDs()
	if _, found := listed[id]; found || !isSnapshot(id) {
		return id, "", nil
	}
	template, content, err := readNote(c.Call, id)
	if api.CodeOf(err) == api.CodeTemplateNotFound {
		return id, "", nil
	} else if err != nil || content.Base != "" {
		return content.Base, id, err
	}
	for _, base := range slices.Sorted(maps.Keys(listed)) {
		if listed[base] == template.Profile {
			return base, id, nil
		}
	}
	return defaultTemplate, id, nil
}

func snapshot(c *call, found live) error {
	var request struct {
		Name   string
		Memory *bool
	}
	if err := c.decode(&request); err != nil {
		return err
	}
	name := cmp.Or(request.Name, "snapshot-"+strings.ToLower(rand.Text()))
	_, taken := c.templateIDs()[name]
	switch {
	case request.Memory != nil && *request.Memory:
		return unsupported("mode: a snapshot keeps only files; leave mode out, or use pause to keep processes")
	case !isSnapshot(name) || taken:
		return invalid("name: must be %s; it must not be a template's id, nor start with %s", policy.NameRule, pausedPrefix)
	}
	if err := save(c.Context(), found.sandbox, name, note{Base: found.known().Base, Source: found.id}); err != nil {
		return err
	}
	return c.Reply(http.StatusCreated, snapshotInfo{name, []string{name}})
}

// eachTemplate visits those of the caller's templates whose names are wanted.
// An owner's walks take turns, since one note can take megabytes to read, and that is not counted.
func (c *call) eachTemplate(wanted func(name string) bool, visit func(name string, content note) error) error {
	release, err := c.walks.Take(c.Context(), c.owner)
	if err != nil {
		return err
	}
	defer release()
	templates, err := c.Templates(nil)
	if err != nil {
		return err
	}
	for page := (service.Page{Limit: maxPage}); ; {
		listing, err := templates.List(page)
		if err != nil {
			return err
		}
		for _, template := range listing.Templates {
			if template.Tenant != "" || !wanted(template.Name) {
				continue
			}
			_, content, err := readNote(c.Call, template.Name)
			if err == nil {
				err = visit(template.Name, content)
			}
			if err != nil && api.CodeOf(err) != api.CodeTemplateNotFound { // it may have been deleted meanwhile
				return err
			}
		}
		if listing.NextCursor == "" {
			return nil
		}
		page.Cursor = listing.NextCursor
	}
}

func listSnapshots(c *call) error {
	onlyName, onlySource := c.query.Get("name"), c.query.Get("sandboxID")
	entries := map[string]snapshotInfo{}
	wanted := func(name string) bool { return isSnapshot(name) && (onlyName == "" || name == onlyName) }
	err := c.eachTemplate(wanted, func(name string, content note) error {
		if onlySource == "" || content.Source == onlySource {
			entries[name] = snapshotInfo{name, []string{name}}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return sendPage(c, entries, false)
}

func deleteSnapshot(c *call) error {
	name := c.request.PathValue("name")
	if !isSnapshot(name) {
		return api.Errorf(api.CodeTemplateNotFound, "you have no snapshot %.128q", name)
	}
	return c.done(deleteTemplate(c.Call, name))
}
