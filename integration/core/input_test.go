//go:build integration

package core_test

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestBadInputIsRefusedByItsCauseBeforeDockerIsAsked(t *testing.T) {
	t.Parallel()
	d, proxy := startBehindProxy(t)
	defer proxy.Stall()()
	const run, create = "POST /v1/run", "POST /v1/sandboxes"
	for _, c := range []struct {
		route, body string
		code        api.Code
		cause       string
	}{
		{run, `{"shell": "SECRET`, api.CodeInvalidRequest, "not valid JSON"},
		{run, `{"shell": "true"} SECRET`, api.CodeInvalidRequest, "not valid JSON"},
		{run, `["SECRET"]`, api.CodeInvalidRequest, "expected object"},
		{run, `null`, api.CodeInvalidRequest, "expected object"},
		{run, "{\"shell\": \"\xff\"}", api.CodeInvalidRequest, "UTF-8"},
		{run, strings.Repeat("[", 100_000), api.CodeInvalidRequest, "nested"},
		{run, `{}`, api.CodeInvalidRequest, "exactly one of shell and argv"},
		{run, `{"shell": "SECRET", "argv": ["SECRET"]}`, api.CodeInvalidRequest, "exactly one of shell and argv"},
		{run, `{"shell": "true", "timeout": 1}`, api.CodeInvalidRequest, "timeout: unknown field"},
		{run, `{"shell": "true", "sandbox": {"privileged": true}}`, api.CodeInvalidRequest, "sandbox.privileged: unknown field"},
		{run, `{"shell": "true", "timeout_seconds": -1}`, api.CodeInvalidRequest, "timeout_seconds"},
		{run, `{"shell": "true", "timeout_seconds": 0}`, api.CodeInvalidRequest, "timeout_seconds"},
		{run, `{"shell": "true", "cpu_seconds": 1e300}`, api.CodeInvalidRequest, "cpu_seconds"},
		{run, `{"shell": "true", "cpu_seconds": 1e999}`, api.CodeInvalidRequest, "out of range"},
		{run, `{"shell": "true", "max_output_bytes": 99999999999}`, api.CodeInvalidRequest, "max_output_bytes"},
		{run, `{"shell": "true", "max_output_bytes": 1, "MAX_OUTPUT_BYTES": -1}`, api.CodeInvalidRequest, "MAX_OUTPUT_BYTES: unknown field"},
		{create, `{"limits": {"pids": -21}, "limits": {}}`, api.CodeInvalidRequest, "twice"},
		{create, `{"limits": {"pids": -21}, "limit\u0073": null}`, api.CodeInvalidRequest, "twice"},
		{run, `{"shell": "true", "keep": "SECRET"}`, api.CodeInvalidRequest, "keep"},
		{run, `{"shell": "true", "stdin_base64": "SECRET!"}`, api.CodeInvalidRequest, "base64"},
		{run, `{"shell": "true", "env": {"A": "SECRET\u0000"}}`, api.CodeInvalidRequest, "NUL"},
		{run, `{"shell": "true", "env": {"A=SECRET": 1}}`, api.CodeInvalidRequest, "env"},
		{run, `{"argv": ["SECRET\u0000"]}`, api.CodeInvalidRequest, "argv[0]: holds a NUL"},
		{run, `{"shell": "true", "stdin": "` + strings.Repeat("x", api.MaxBodyBytes) + `"}`, api.CodeTooLarge, "33554432"},
		{create, `{"env": {"A": "SECRET\u0000"}}`, api.CodeInvalidRequest, "NUL"},
		{create, `{"limits": {"memory_bytes": -1}}`, api.CodeInvalidRequest, "limits.memory_bytes"},
		{create, `{"limits": {"memory_bytes": 99999999999999999999999}}`, api.CodeInvalidRequest, "memory_bytes"},
		{create, `{"limits": {"memory_bytes": 512}}`, api.CodeInvalidRequest, "32 MiB"},
		{create, `{"limits": {"pids": 1.5}}`, api.CodeInvalidRequest, "pids"},
		{create, `{"name": "../x"}`, api.CodeInvalidRequest, "name"},
		{create, `{"profile": "absent"}`, api.CodeInvalidRequest, "you may use: default"},
		{create + "?teather=true", `{}`, api.CodeInvalidRequest, "teather"},
		{"GET /v1/sandboxes?limit=-1", "", api.CodeInvalidRequest, "limit"},
		{"GET /v1/sandboxes/absent", "", api.CodeNotFound, "absent"},
		{"GET /v2/run", "", api.CodeNotFound, "openapi.json"},
	} {
		method, target, _ := strings.Cut(c.route, " ")
		status, reply := d.Raw(method, target, c.body)
		var problem api.Error
		rig.Check(t, json.Unmarshal([]byte(reply), &problem))
		if status != c.code.Status() || problem.Code != c.code || !strings.Contains(problem.Detail, c.cause) || strings.Contains(reply, "SECRET") {
			t.Errorf("%s %.70q gave %d %s, want %s naming %q", c.route, c.body, status, reply, c.code, c.cause)
		}
	}
	d.WantSmall()
}

func TestBodyOfUnknownLengthHasTheSameLimit(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	for size, want := range map[int]string{api.MaxBodyBytes: "exactly one of shell and argv", api.MaxBodyBytes + 1: "too_large"} {
		reply, err := d.HTTP.Post("http://sandboxd/v1/run", "", io.MultiReader(strings.NewReader(strings.Repeat(" ", size-2)+"{}")))
		rig.Check(t, err)
		text, err := io.ReadAll(reply.Body)
		rig.Check(t, errors.Join(err, reply.Body.Close()))
		rig.WantText(t, string(text), want)
	}
}
