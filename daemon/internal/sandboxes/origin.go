package sandboxes

import (
	"cmp"
	"context"
	"io"
	"slices"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/templates"
)

// Prepare makes the request for a spec: it takes the spec's persist, opens its template and makes its plan.
// A fork's files are given as forked. The request must then go to Start or Begin, or be abandoned.
func (m *Manager) Prepare(ctx context.Context, caller policy.Principal, spec api.Spec, forked *templates.Source) (Request, error) {
	request := Request{Spec: spec}
	if forked != nil {
		request.origin = forked.Share()
	}
	if err := m.prepare(ctx, caller, &request); err != nil {
		request.Abandon()
		return Request{}, err
	}
	return request, nil
}

func (m *Manager) prepare(ctx context.Context, caller policy.Principal, request *Request) (err error) {
	spec := &request.Spec
	if err := checkTemplateNames(*spec); err != nil {
		return err
	}
	if spec.Persist != "" {
		if err := m.continuePersist(ctx, templates.KeyOf(caller.Owner(), spec.Persist), request); err != nil {
			return err
		}
	}
	if spec.Template != "" && request.origin == nil {
		request.origin, err = m.Templates.Use(templates.KeyOf(caller.Owner(), spec.Template))
		if err != nil {
			return err
		}
	}
	if origin := request.origin; origin != nil && spec.Image == "" {
		spec.Image = origin.Image
	} else if origin != nil && origin.Root != nil && !containers.SameImage(spec.Image, origin.Image) {
		return api.Errorf(api.CodeConflict, "image: the disk in %q lies on %s; leave image out, or delete that template to begin anew", origin.Name, origin.Image)
	}
	request.Plan, err = m.Plan(caller, *spec)
	if err != nil {
		return err
	}
	forkedDisk := request.origin != nil && request.origin.Root != nil && request.origin.Name == ""
	keptDisk := spec.Persist != "" && request.Plan.Limits.DiskBytes > 0
	request.Cold = forkedDisk || keptDisk
	if keptDisk {
		return m.Supports(api.FeatureSaveDisk)
	}
	return nil
}

// continuePersist takes the hold on a name, and makes its template, if there is one, the request's origin.
func (m *Manager) continuePersist(ctx context.Context, key templates.Key, request *Request) (err error) {
	request.hold, err = m.takeHold(ctx, key)
	if err != nil {
		return err
	}
	saved, err := m.Templates.UseLatest(ctx, key)
	if api.CodeOf(err) == api.CodeTemplateNotFound {
		return nil
	} else if err != nil {
		return err
	}
	if request.origin != nil {
		saved.Close()
		return api.Errorf(api.CodeConflict, "persist: the fork's files would replace your template %q; choose a new name, or delete that first", key.Name)
	}
	request.origin = saved
	request.Spec.Snapshot = "" // like a template, it only says how to begin
	return nil
}

func checkTemplateNames(spec api.Spec) error {
	if spec.Template != "" && spec.Image != "" {
		return api.Errorf(api.CodeInvalidRequest, "image: give it or template, not both")
	}
	const none = "none"
	return cmp.Or(templates.CheckName("template", cmp.Or(spec.Template, none)), templates.CheckName("persist", cmp.Or(spec.Persist, none)))
}

// Abandon gives up what Prepare has taken. It can be repeated.
func (r Request) Abandon() {
	r.hold.release()
	if r.origin != nil {
		r.origin.Close()
	}
}

// findImage returns the image that the sandbox starts from, which stays until release is called.
func (s *Sandbox) findImage() (image containers.Image, release func(), err error) {
	if s.origin.Root != nil {
		image, err = s.origin.RootImage(s.ctx)
		return image, func() {}, err
	}
	asked := time.Now()
	image, release, err = s.manager.Images.Get(s.ctx, s.plan)
	s.allowForPull(time.Since(asked))
	return image, release, err
}

// restore unpacks the parts of the sandbox's template.
func (s *Sandbox) restore(ctx context.Context) error {
	if len(s.origin.Parts) == 0 {
		return nil
	}
	want := s.plan.Policy(s.machine.image)
	for _, part := range s.origin.Parts {
		writable := want.Disk != nil || slices.ContainsFunc(want.Writable, func(place api.Tmpfs) bool { return policy.Within(place.Path, part.Path) })
		if part.File == "" && !writable {
			continue
		}
		err := s.origin.Read(s.Owner(), part, func(archive io.Reader) error {
			_, err := s.machine.link.Restore(ctx, part.Path, part.Replace, archive)
			return err
		})
		if err != nil {
			return explainRestore(part, err)
		}
	}
	return nil
}

func explainRestore(part templates.Part, err error) error {
	switch api.CodeOf(err) {
	case "", api.CodeStoreUnavailable:
		return err
	case api.CodeNoSpace:
		return api.Errorf(api.CodeNoSpace, "template: its files in %s do not fit there; ask for higher limits, or for a disk", part.Path)
	}
	what := "files in " + part.Path
	if !part.Replace {
		what = "sparse files"
	}
	return api.Errorf(api.CodeUnenforceable, "template: its %s cannot be put back (%s); ask for the user and the disk that it was saved with", what, containers.Reason(err))
}
