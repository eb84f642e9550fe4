package openshell

import (
	"maps"
	"slices"
	"testing"

	"github.com/sandboxd/sandboxd/daemon/internal/config"
)

// No policy can write more than its one profile, or give it what the import never grants.
func FuzzImport(f *testing.F) {
	f.Add(policyHead+"process: {run_as_user: sandbox}\nlandlock: {compatibility: hard_requirement}", false)
	f.Add(withEndpoints(`{host: "**.a.test", ports: [1, 2]}, {host: b.test, port: 443, access: read-only, path: /a/*, mcp: {}}`), true)
	f.Add(withEndpoints("{host: a.test, port: 443, enforcement: enforce, rules: [{allow: &r {method: GET, path: '**'}}], deny_rules: [*r]}"), false)
	f.Fuzz(func(t *testing.T, text string, lenient bool) {
		im := &importer{ignored: map[string]bool{}, rules: map[string]*hostRule{}}
		if lenient {
			im.ignore = slices.Collect(maps.Keys(clauses()))
		}
		imported, err := im.convert(text, "p")
		if err != nil {
			return
		}
		loaded, err := config.Parse(imported)
		if err != nil {
			t.Fatalf("%v in:\n%s", err, imported)
		}
		p := loaded.Profiles["p"]
		if len(loaded.Profiles) != 2 || len(loaded.Kinds) > 0 || p == nil || p.AllowOpen || len(p.Hosts)+len(p.Env) > 0 || !lenient && p.Filesystem == nil {
			t.Fatalf("imported:\n%s", imported)
		}
	})
}
