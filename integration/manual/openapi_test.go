//go:build integration

package manual_test

import (
	"encoding/json"
	"flag"
	"os"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

var update = flag.Bool("update", false, "rewrite the OpenAPI file")

func TestOpenAPIFileIsWhatTheServerServes(t *testing.T) {
	t.Parallel()
	const file = "../../docs/openapi.json"
	_, reply := rig.Start(t, rig.Options{}).Raw("GET", "/openapi.json", "")
	var document map[string]any
	rig.Check(t, json.Unmarshal([]byte(reply), &document))
	document["info"].(map[string]any)["version"] = "v1" // the server gives its release
	served, err := json.MarshalIndent(document, "", " ")
	rig.Check(t, err)
	if served = append(served, '\n'); *update {
		rig.Check(t, os.WriteFile(file, served, 0o644))
	}

	if stored, _ := os.ReadFile(file); string(stored) != string(served) {
		t.Error("docs/openapi.json differs from the server's. Check that nothing was renamed or removed, and run this test with -update")
	}
}
