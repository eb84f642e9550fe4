//go:build integration

package promises_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

const openAPIFile = "openapi.json"

func servedOpenAPI(t *testing.T) string {
	_, reply := rig.Start(t, rig.Options{}).Raw("GET", "/openapi.json", "")
	return reply
}

func parseOpenAPI(t *testing.T, text string) *document {
	t.Helper()
	parsed := new(document)
	rig.Check(t, json.Unmarshal([]byte(text), parsed))
	if len(parsed.Paths) == 0 {
		t.Fatalf("the document has no paths: %.200s", text)
	}
	return parsed
}

func TestEveryRouteAndFieldIsStillServed(t *testing.T) {
	eachRelease(t,
		func(t *testing.T, r release) { r.write(t, openAPIFile, servedOpenAPI(t)) },
		func(t *testing.T, r release) {
			for _, fault := range breaks(parseOpenAPI(t, r.read(t, openAPIFile)), parseOpenAPI(t, servedOpenAPI(t))) {
				t.Error(fault)
			}
		})
}

func TestEachKindOfBreakInTheDocumentIsFound(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile(filepath.Join("testdata", "22a2800", openAPIFile))
	rig.Check(t, err)
	const list = "/v1/sandboxes"
	named := func(d *document, name string) *schema { return d.Components.Schemas[name] }
	field := func(d *document, name, key string) *schema { return named(d, name).Properties[key] }
	for want, change := range map[string]func(*document){
		"get /v1/info: is gone":           func(d *document) { delete(d.Paths, "/v1/info") },
		"post /v1/sandboxes: is gone":     func(d *document) { delete(d.Paths[list], "post") },
		"has another operationId":         func(d *document) { d.Paths[list]["get"].OperationID = "ls" },
		"query label: is gone":            func(d *document) { d.Paths[list]["get"].Parameters[1].Name = "tag" },
		"query label: is newly required":  func(d *document) { d.Paths[list]["get"].Parameters[1].Required = true },
		"201: is gone":                    func(d *document) { delete(d.Paths[list]["post"].Responses, "201") },
		"application/x-ndjson: is gone":   func(d *document) { delete(d.Paths[list]["post"].Responses["201"].Content, "application/x-ndjson") },
		"body: is newly required":         func(d *document) { d.Paths[list]["post"].RequestBody.Required = true },
		"schema Drain: is gone":           func(d *document) { delete(d.Components.Schemas, "Drain") },
		"Spec.workdir: is gone":           func(d *document) { delete(named(d, "Spec").Properties, "workdir") },
		"Spec.name: is newly required":    func(d *document) { named(d, "Spec").Required = []string{"name"} },
		"Sandbox.id: may now be left out": func(d *document) { named(d, "Sandbox").Required = nil },
		"Spec.name: lost the type string": func(d *document) { field(d, "Spec", "name").Type = kinds{"integer"} },
		"Sandbox.id: may now be null":     func(d *document) { field(d, "Sandbox", "id").Type = kinds{"string", "null"} },
		"Spec.env{}: lost the type":       func(d *document) { field(d, "Spec", "env").AdditionalProperties.Type = kinds{"integer"} },
		"argv[]: lost the type":           func(d *document) { field(d, "Command", "argv").Items.Type = kinds{"integer"} },
		"Job.created_at: has another":     func(d *document) { field(d, "Job", "created_at").Format = "date" },
		"mode: lost the value open":       func(d *document) { field(d, "Network", "mode").Enum = []any{"none", "allowlist"} },
		"Spec.image: now takes only":      func(d *document) { field(d, "Spec", "image").Enum = []any{"one"} },
		"owner: has a tighter maxLength":  func(d *document) { field(d, "Spec", "owner").MaxLength = new(1023.0) },
		"argv: has a tighter maxItems":    func(d *document) { field(d, "Command", "argv").MaxItems = new(9.0) },
		"pids: has a tighter minimum":     func(d *document) { field(d, "Limits", "pids").Minimum = new(2.0) },
		"Spec.name: has a new pattern":    func(d *document) { field(d, "Spec", "name").Pattern = "^a" },
		"": func(d *document) { // additions are no break
			named(d, "Spec").Properties["more"] = &schema{}
			field(d, "Spec", "owner").MaxLength = nil
			field(d, "Network", "mode").Enum = []any{"none", "allowlist", "open", "more"}
			named(d, "Sandbox").Required = append(named(d, "Sandbox").Required, "more")
		},
	} {
		changed := parseOpenAPI(t, string(text))
		change(changed)
		found := strings.Join(breaks(parseOpenAPI(t, string(text)), changed), "\n")
		if !strings.Contains(found, want) || want == "" && found != "" {
			t.Errorf("found %q, want %q", found, want)
		}
	}
}
