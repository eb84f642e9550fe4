package service

import (
	"context"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/templates"
)

// Templates are one owner's templates.
type Templates struct {
	call  *Call
	store *templates.Store
	owner policy.Principal
}

// Templates returns the caller's own, or for an admin those of the user whom it names.
func (c *Call) Templates(user *string) (Templates, error) {
	owner, err := c.onBehalfOf(user)
	return Templates{c, c.service.options.Templates, owner}, err
}

// List returns a page of them.
func (t Templates) List(page Page) (api.TemplateList, error) {
	after, err := page.after()
	if err != nil {
		return api.TemplateList{}, err
	}
	found, next, err := t.store.List(t.owner, templates.Query{After: after, Limit: page.Limit, Reserve: t.call.Reserve})
	return api.TemplateList{Templates: found, NextCursor: cursorFor(next)}, err
}

// Get describes a template.
func (t Templates) Get(name string) (api.Template, error) {
	template, _, err := t.GetNoted(name)
	return template, err
}

// GetNoted is Get with the note that the template was saved with, if any.
func (t Templates) GetNoted(name string) (_ api.Template, note []byte, err error) {
	if err := templates.CheckName("name", name); err != nil {
		return api.Template{}, nil, err
	}
	record, err := t.store.Get(templates.KeyOf(t.owner.Owner(), name))
	return record.Describe(), record.Note, err
}

// Delete deletes a template. The sandboxes that started from it work on.
func (t Templates) Delete(name string) error {
	if err := templates.CheckName("name", name); err != nil {
		return err
	}
	key := templates.KeyOf(t.owner.Owner(), name)
	defer t.call.service.options.Sandboxes.TemplateChanged(key)
	return t.store.Delete(key)
}

// SaveTemplate stores the sandbox's whole filesystem as a template of the caller's.
func (s Sandbox) SaveTemplate(ctx context.Context, spec api.TemplateSpec) (api.Template, error) {
	return s.SaveNoted(ctx, spec.Name, nil)
}

// SaveNoted is SaveTemplate with a note of the transport's, which is stored and replaced in one step with the files.
func (s Sandbox) SaveNoted(ctx context.Context, name string, note []byte) (api.Template, error) {
	if err := s.call.Reserve(link.StreamBytes); err != nil {
		return api.Template{}, err
	}
	return s.sandbox.Save(ctx, s.call.caller.Owner(), name, note)
}

// Fork makes sandboxes that have this one's files, and passes them to deliver. If that fails they are ended, as by Create.
func (s Sandbox) Fork(ctx context.Context, fork api.Fork, deliver func(api.Forked) error) error {
	// Each child is planned from a copy of both specs before any quota has a say.
	if err := s.call.Reserve(link.StreamBytes + int64(max(fork.Count, 1))*(fair.SizeOf(fork)+fair.SizeOf(s.sandbox.Spec()))); err != nil {
		return err
	}
	children, err := s.call.service.runner.Fork(ctx, s.call.caller, s.sandbox, fork)
	if err != nil {
		return err
	}
	var forked api.Forked
	for _, child := range children {
		forked.Sandboxes = append(forked.Sandboxes, child.Describe())
	}
	return handOver(ctx, func() error { return deliver(forked) }, children...)
}
