//go:build integration

package service_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// routeCase says how one route keeps a stranger from an owner's things. In its
// texts and in the route's path, each {key} stands for scene.things[key].
type routeCase struct {
	query, body string
	// prepare makes what the route needs, and adds it to the scene's things.
	prepare func(*testing.T, *scene)

	// Set one of these four.
	refused api.Code                               // a stranger gets this error, and the owner does not
	lists   string                                 // the owner's reply holds this, and a stranger's does not
	shared  bool                                   // the reply is nobody's in particular
	check   func(t *testing.T, s *scene, by party) // a stranger's attempt, judged by the case itself

	// destroys puts the owner's own try after those of the other routes.
	destroys bool
}

// routeCases is keyed by "METHOD /path", as in /openapi.json. Any file may add
// to it with `var _ = cover(…)`.
var routeCases = map[string]routeCase{}

func cover(cases map[string]routeCase) bool {
	maps.Copy(routeCases, cases)
	return true
}

// tenancyConfig is the daemon's configuration, by top-level key, so that another file can add one.
var tenancyConfig = map[string]any{"profiles": map[string]any{"default": map[string]any{"pool": 0}}}

// party is a user, or one of that user's tenants.
type party struct {
	*rig.Caller
	tenant string
}

func (p party) client() *client.Client {
	if p.tenant == "" {
		return p.Client
	}
	return p.WithTenant(p.tenant)
}

func (p party) send(t *testing.T, method, target, body string) (status int, code api.Code, reply string) {
	t.Helper()
	var header []string
	if p.tenant != "" {
		header = []string{api.TenantHeader, p.tenant}
	}
	status, reply = p.In(t).Raw(method, target, body, header...)
	var problem api.Error
	if status >= 400 {
		_ = json.Unmarshal([]byte(reply), &problem) // a reply that is not JSON has no code
	}
	return status, problem.Code, reply
}

// private is in the owner's labels, files and output.
const private = "private-4e1d"

// scene is an owner with one of everything.
type scene struct {
	owner  party
	things map[string]string
}

func (s *scene) fill(text string) string {
	for key, value := range s.things {
		text = strings.ReplaceAll(text, "{"+key+"}", value)
	}
	return text
}

func (s *scene) try(t *testing.T, by party, route string) (status int, code api.Code, reply string) {
	t.Helper()
	method, path, _ := strings.Cut(route, " ")
	target := s.fill(path + "?" + routeCases[route].query)
	if strings.Contains(target, "{") {
		t.Fatalf("%s: no case has prepared all that %s needs", route, target)
	}
	return by.send(t, method, target, s.fill(routeCases[route].body))
}

func (s *scene) wantShutOut(t *testing.T, who string, stranger party) {
	t.Helper()
	for route, want := range routeCases {
		if want.check != nil {
			want.check(t, s, stranger)
			continue
		}
		status, code, reply := s.try(t, stranger, route)
		if code != want.refused || code == "" && status != 200 || strings.Contains(reply, private) ||
			want.refused == "" && strings.Contains(reply, s.things["sandbox_id"]) || want.lists != "" && strings.Contains(reply, s.fill(want.lists)) {
			t.Errorf("%s by %s = %d %.300s", route, who, status, reply)
		}
	}
}

// wantLetIn shows that the requests which strangers were refused are sound.
func (s *scene) wantLetIn(t *testing.T, destroying bool) {
	t.Helper()
	for route, want := range routeCases {
		if want.destroys != destroying || want.check != nil {
			continue
		}
		if status, code, reply := s.try(t, s.owner, route); code != "" && code == want.refused || !strings.Contains(reply, s.fill(want.lists)) {
			t.Errorf("%s by the owner = %d %.300s", route, status, reply)
		}
	}
}

func TestEveryRouteHasATenancyCase(t *testing.T) {
	t.Parallel()
	_, reply := rig.Start(t, rig.Options{}).Raw("GET", "/openapi.json", "")
	var document struct{ Paths map[string]map[string]any }
	rig.Check(t, json.Unmarshal([]byte(reply), &document))
	unused := maps.Clone(routeCases)
	for path, methods := range document.Paths {
		for method := range methods {
			route := strings.ToUpper(method) + " " + path
			if c := routeCases[route]; c.refused == "" && c.lists == "" && !c.shared && c.check == nil {
				t.Errorf("%s has no tenancy case; add one with cover()", route)
			}
			delete(unused, route)
		}
	}
	if len(unused) > 0 {
		t.Errorf("cases for routes that do not exist: %v", slices.Sorted(maps.Keys(unused)))
	}
}

func startForTenancy(t *testing.T) *rig.Daemon {
	config, err := json.Marshal(tenancyConfig)
	rig.Check(t, err)
	return rig.Start(t, rig.Options{Config: string(config), Listen: true})
}

func wantTenancy(t *testing.T, owner party, strangers map[string]party) {
	s := newScene(t, owner)
	for _, route := range slices.Sorted(maps.Keys(routeCases)) {
		if prepare := routeCases[route].prepare; prepare != nil {
			prepare(t, s)
		}
	}
	shutOut := func(when string) {
		for _, ref := range []string{"name", "sandbox_id"} {
			s.things["id"] = s.things[ref]
			for who, stranger := range strangers {
				s.wantShutOut(t, who+", by "+ref+", "+when, stranger)
			}
		}
	}
	before := s.describe(t)

	shutOut("while it lives")

	if after := s.describe(t); after != before {
		t.Errorf("the owner's things were\n%s\nand are\n%s", before, after)
	}
	s.wantLetIn(t, false)
	s.wantLetIn(t, true)
	rig.Eventually(t, "the sandbox is gone", func() bool {
		sandbox, err := owner.client().Get(t.Context(), s.things["id"])
		return err == nil && sandbox.State == api.StateGone
	})
	shutOut("once it has ended")
}

func TestNoRouteShowsOneTenantsThingsToAnother(t *testing.T) {
	t.Parallel()
	d := startForTenancy(t)
	// The daemon's own user is an admin, whom a tenant narrows too.
	wantTenancy(t, party{d.Caller, "ann"}, map[string]party{"another tenant": {d.Caller, "Ann"}})
}

func TestNoRouteShowsOneUsersThingsToAnother(t *testing.T) {
	t.Parallel()
	for name, tenant := range map[string]string{"the user's own": "", "a tenant's": "ann"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := startForTenancy(t)
			owner, other := d.As(alice, users), d.As(bob, users)
			wantTenancy(t, party{owner, tenant}, map[string]party{
				"another user": {other, ""}, "another user's tenant": {other, "ann"},
				"the user's other tenant": {owner, "ben"}, "root's tenant": {d.Caller, "ann"},
			})
		})
	}
}

func TestNoRouteShowsOneKeysThingsToAnother(t *testing.T) {
	t.Parallel()
	d := startForTenancy(t)
	owner, other := d.WithKey("ann"), d.WithKey("bob")
	wantTenancy(t, party{owner, "ann"}, map[string]party{
		"another key": {other, ""}, "another key's tenant": {other, "ann"}, "the key's other tenant": {owner, "ben"}, "a user": {d.As(bob, users), ""},
	})
}

func TestATenantHeaderThatNamesNobodyIsRefused(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	for _, header := range [][]string{
		{api.TenantHeader, ""}, {api.TenantHeader, "a", api.TenantHeader, "b"}, {api.TenantHeader, strings.Repeat("a", 121)}, {api.TenantHeader, "a\xff"},
	} {
		if status, reply := d.Raw("GET", "/v1/sandboxes", "", header...); status != 400 || !strings.Contains(reply, api.TenantHeader) {
			t.Errorf("with %q: %d %s", header, status, reply)
		}
	}
}
