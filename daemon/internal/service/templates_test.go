package service_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/fake"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

const (
	withDisks = `
quotas: {templates_per_user: 200MiB, templates_per_tenant: 16MiB, sandboxes_per_tenant: 3}
profiles:
  default: {pool: 0, images: [sandboxd/data], max_limits: {disk: 1GiB}, disk_quota: policed}
  other: {pool: 0, images: [sandboxd/base]}
`
)

var onDisk = api.Limits{DiskBytes: 1 << 30}

func simulateDisks(t *testing.T, test func(world)) {
	t.Helper()
	simulate(t, withDisks, func(w world) {
		w.Engine.SetQuota(api.QuotaPoliced)
		test(w)
	})
}

// box is a sandbox, as its caller and as its engine see it.
type box struct {
	service.Sandbox
	*fake.Container
	id string
}

func (w world) box(caller policy.Principal, spec api.Spec) box {
	w.Helper()
	id := w.Create(caller, spec).ID
	return box{ok(w.call(caller).Sandbox(id)), w.Engine.Container(id), id}
}

func (w world) wantRefused(caller policy.Principal, spec api.Spec, want api.Code) {
	w.Helper()
	w.As(caller, func(call *service.Call) {
		w.wantCode(call.Create(w.Context(), spec, func(api.Sandbox) error { return nil }), want)
	})
}

func (w world) save(b box, name string) (api.Template, error) {
	return b.SaveTemplate(w.Context(), api.TemplateSpec{Name: name})
}

func (w world) wantFile(c *fake.Container, name, want string) {
	w.Helper()
	if got, _ := c.File(name); string(got) != want {
		w.Errorf("%s holds %.50q, want %q", name, got, want)
	}
}

func (w world) templates(caller policy.Principal) service.Templates {
	return ok(w.call(caller).Templates(nil))
}

func (w world) wantStored(layers, parts int) {
	w.Helper()
	pass(time.Minute)
	files, _ := os.ReadDir(w.Dir + "/templates")
	if got := w.Engine.Layers(); len(got) != layers || len(files) != parts {
		w.Errorf("%d layers and %d parts are stored, want %d and %d", len(got), len(files), layers, parts)
	}
}

func noise(size int) []byte {
	bytes := make([]byte, size)
	_, _ = rand.Read(bytes)
	return bytes
}

func TestATemplateStartsWithOrWithoutADisk(t *testing.T) {
	for _, saved := range []api.Limits{{}, onDisk} {
		for _, started := range []api.Limits{{}, onDisk} {
			simulateDisks(t, func(w world) {
				maker := w.box(alice, api.Spec{Limits: saved})
				maker.SetFile("/workspace/a", []byte("work"))
				maker.SetFile("/tmp/b", []byte("scratch"))
				maker.SetFile("/dev/shm/c", []byte("of a process"))
				ok(w.save(maker, "saved"))

				user := w.box(alice, api.Spec{Template: "saved", Limits: started})

				w.wantFile(user.Container, "/workspace/a", "work")
				w.wantFile(user.Container, "/tmp/b", "scratch")
				w.wantFile(user.Container, "/dev/shm/c", "")
				ok(maker.Exec(w.Context(), shell("true"), nil))
			})
		}
	}
}

func TestTemplatesAreTheirOwnersAlone(t *testing.T) {
	simulateDisks(t, func(w world) {
		tenant := alice.ForTenant("t")
		for _, caller := range []policy.Principal{alice, tenant, bob} {
			maker := w.box(caller, api.Spec{})
			ok(w.save(maker, "a"))
			ok(w.save(maker, fmt.Sprint("of-", caller.Owner().UID, caller.Tenant())))
		}
		listed := func(templates service.Templates) (names []string) {
			for page := (service.Page{Limit: 1}); ; {
				list := ok(templates.List(page))
				for _, template := range list.Templates {
					names = append(names, template.Tenant+"/"+template.Name)
				}
				if page.Cursor = list.NextCursor; page.Cursor == "" {
					return names
				}
			}
		}

		for want, templates := range map[string]service.Templates{
			"/a /of-61001 t/a t/of-61001t":              w.templates(alice),
			"t/a t/of-61001t":                           w.templates(tenant),
			"/a /of-61002":                              ok(w.call(admin).Templates(new("61002"))),
			"/a /of-61001 t/a t/of-61001t /a /of-61002": w.templates(admin),
			"": w.templates(bob.ForTenant("t")),
		} {
			if got := strings.Join(listed(templates), " "); got != want {
				w.Errorf("listed %q, want %q", got, want)
			}
		}
		w.wantRefused(bob, api.Spec{Template: "of-61001"}, api.CodeTemplateNotFound)
		w.wantCode(w.templates(tenant).Delete("of-61001"), api.CodeTemplateNotFound)
		w.wantCode(errOf(w.templates(alice).Get("t\x00a")), api.CodeInvalidRequest)
		w.wantCode(errOf(w.call(bob).Templates(new("61001"))), api.CodeForbidden)
	})
}

func TestATemplateNeedsAProfileThatPermitsItsImage(t *testing.T) {
	simulateDisks(t, func(w world) {
		ok(w.save(w.box(alice, api.Spec{Image: "sandboxd/data", Limits: onDisk}), "data"))

		w.wantRefused(alice, api.Spec{Template: "data", Profile: "other"}, api.CodeForbidden)
		w.wantRefused(alice, api.Spec{Template: "data", Image: "sandboxd/data"}, api.CodeInvalidRequest)
		w.wantRefused(alice, api.Spec{Persist: "data", Image: "sandboxd/base"}, api.CodeConflict)
		w.wantRefused(alice, api.Spec{Persist: "../data"}, api.CodeInvalidRequest)
		w.Create(alice, api.Spec{Persist: "data"}) // no refusal has kept the name
	})
}

func TestATemplateThatReplacesAnotherNeedsNoRoomForBoth(t *testing.T) {
	simulateDisks(t, func(w world) {
		tenant := alice.ForTenant("t")
		maker := w.box(tenant, api.Spec{})
		maker.SetFile("/workspace/big", noise(10*mib))
		first := ok(w.save(maker, "a"))

		second := ok(w.save(maker, "a"))

		w.wantCode(errOf(w.save(maker, "b")), api.CodeQuotaExceeded)
		if first.ID == second.ID || second.SizeBytes < 10*mib || second.SizeBytes > 11*mib {
			w.Errorf("saved %+v, then %+v", first, second)
		}
		w.wantStored(0, 1)
		w.must(w.templates(tenant).Delete("a"))
		ok(w.save(maker, "b"))
	})
}

func TestASaveKeepsToTheFloor(t *testing.T) {
	simulateDisks(t, func(w world) {
		maker := w.box(alice, api.Spec{Limits: onDisk})
		maker.Write(100 * mib)
		w.Engine.LeaveFree(2<<30 + 150*mib)

		w.wantCode(errOf(w.save(maker, "a")), api.CodeQuotaExceeded)

		w.wantStored(0, 0)
		ok(maker.Exec(w.Context(), shell("true"), nil))
	})
}

func TestAnyStepOfASaveMayFailAndTheOldTemplateStays(t *testing.T) {
	full := api.Errorf(api.CodeNoSpace, "full")
	for step, failure := range map[fake.Call]error{fake.Agent(link.OpPackPlace): full, fake.Freeze: fake.ErrDown, fake.Measure: fake.ErrDown, fake.Commit: fake.ErrDown} {
		simulateDisks(t, func(w world) {
			maker := w.box(alice, api.Spec{Limits: api.Limits{DiskBytes: 1 << 30, TmpBytes: mib}})
			maker.SetFile("/tmp/a", []byte("old"))
			old := ok(w.save(maker, "a"))
			maker.SetFile("/tmp/a", []byte("new"))
			w.Engine.Fail(step, failure)

			w.wantCode(errOf(w.save(maker, "a")), api.CodeOf(failure))

			w.Engine.Use(nil)
			ok(maker.Exec(w.Context(), shell("true"), nil))
			if now := ok(w.templates(alice).Get("a")); now.ID != old.ID {
				w.Errorf("after a failure to %s, the template is %+v", step, now)
			}
			w.wantStored(1, 1)
		})
	}
}

func TestASandboxThatEndsDuringASaveLeavesNoTemplate(t *testing.T) {
	simulateDisks(t, func(w world) {
		maker := w.box(alice, api.Spec{Limits: onDisk, TTLSeconds: 5})
		time.AfterFunc(10*time.Second, w.Engine.Stall(fake.Commit))

		w.wantCode(errOf(w.save(maker, "a")), api.CodeSandboxGone)

		w.wantStored(0, 0)
	})
}

func TestLayersAreRebuiltBeforeTheyPileUp(t *testing.T) {
	for addedBytes, mostLayers := range map[int64]int{1024: 8, 30 * mib: 2} {
		simulateDisks(t, func(w world) {
			most := 0
			for range 20 {
				b := w.box(alice, api.Spec{Persist: "work", Limits: onDisk})
				b.Write(addedBytes)
				b.Delete(w.Context())
				pass(time.Minute)
				most = max(most, len(w.Engine.Layers()))
			}
			if most != mostLayers {
				w.Errorf("with %d bytes a generation, there were up to %d layers", addedBytes, most)
			}
		})
	}
}

func TestAPrunedImageIsNamedAsTheCause(t *testing.T) {
	simulateDisks(t, func(w world) {
		w.box(alice, api.Spec{Persist: "a", Limits: onDisk}).Delete(w.Context())
		w.must(w.Engine.RemoveImage(w.Context(), containers.Image{ID: w.Engine.Layers()[0].Image.ID}))

		w.wantRefused(alice, api.Spec{Persist: "a", Limits: onDisk}, api.CodeTemplateNotFound)

		ok(w.templates(alice).Get("a"))
	})
}

func (w world) fork(b box, fork api.Fork) (children []api.Sandbox, err error) {
	err = b.Fork(w.Context(), fork, func(forked api.Forked) error {
		children = forked.Sandboxes
		return nil
	})
	return children, err
}

func TestAForkSavesOnceAndLaysItsSpecOverTheParents(t *testing.T) {
	simulateDisks(t, func(w world) {
		parent := w.box(alice, api.Spec{Name: "parent", Persist: "kept", Limits: onDisk, Labels: map[string]string{"a": "1", "b": "1"}})
		parent.SetFile("/etc/file", []byte("shared"))

		children := ok(w.fork(parent, api.Fork{Count: 10, Sandbox: api.Spec{Labels: map[string]string{"b": "2"}, Limits: api.Limits{Pids: 7}}}))

		if commits := w.Engine.Calls(fake.Commit); commits != 1 || len(children) != 10 {
			w.Errorf("%d commits made %d forks", commits, len(children))
		}
		for _, child := range children {
			w.wantFile(w.Engine.Container(child.ID), "/etc/file", "shared")
			if fmt.Sprint(child.Labels) != "map[a:1 b:2]" || child.Limits.Pids != 7 || child.Limits.DiskBytes != 1<<30 || child.Name+child.Persist+child.Template != "" {
				w.Errorf("a fork is %+v", child)
			}
			ok(w.call(alice).Record(child.ID)).Delete(w.Context())
		}
		w.wantStored(0, 0)
	})
}

func TestAForkIsAllOrNone(t *testing.T) {
	simulateDisks(t, func(w world) {
		parent := w.box(alice.ForTenant("t"), api.Spec{})
		parent.SetFile("/workspace/a", []byte("a"))

		w.wantCode(errOf(w.fork(parent, api.Fork{Count: 3})), api.CodeQuotaExceeded)
		for _, bad := range []api.Fork{{Count: -1}, {Count: 2, Sandbox: api.Spec{Name: "a"}}, {Sandbox: api.Spec{Template: "a"}}} {
			w.wantCode(errOf(w.fork(parent, bad)), api.CodeInvalidRequest)
		}
		w.wantCode(parent.Fork(w.Context(), api.Fork{Count: 2}, func(api.Forked) error { return context.Canceled }), "")

		w.wantStored(0, 0)
		if stats := w.Sandboxes.Stats(); stats.Admitted != 1 {
			w.Errorf("there are %+v", stats)
		}
	})
}
