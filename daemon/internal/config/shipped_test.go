package config

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile("../../../" + path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// uncomment does as the shipped file says. Prose has one space after its "#".
func uncomment(text string) string {
	return regexp.MustCompile(`(?m)^#([a-z]|  )`).ReplaceAllString(text, "$1")
}

func uncommented(t *testing.T) string { return uncomment(read(t, "scripts/package/config.yaml")) }

func TestTheShippedFileAddsOnlyFairSharesToTheBuiltInValues(t *testing.T) {
	want := mustLoad(t, "quotas: {memory_per_user: 32GiB, memory_per_tenant: 16GiB, snapshots: 40GiB, snapshots_per_tenant: 5GiB, job_logs: 16GiB, "+
		"templates: 100GiB, templates_per_tenant: 5GiB}")
	enabled := mustLoad(t, uncommented(t))

	if shipped := mustLoad(t, read(t, "scripts/package/config.yaml")); !reflect.DeepEqual(shipped, want) {
		t.Errorf("as shipped = %+v, want %+v", shipped, want)
	}
	if len(enabled.Profiles) < 2 || enabled.Quotas != want.Quotas || enabled.Retention != want.Retention ||
		!reflect.DeepEqual(enabled.Profiles["default"], want.Profiles["default"]) {
		t.Errorf("uncommented = %+v, want an example and %+v", enabled, want)
	}
}

func keysOf(of reflect.Type) (keys []string) {
	switch of.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		return keysOf(of.Elem())
	case reflect.Struct:
		for _, field := range reflect.VisibleFields(of) {
			if name, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); name != "" {
				keys = append(append(keys, name), keysOf(field.Type)...)
			}
		}
	}
	return keys
}

func TestEveryKeyIsInTheShippedFileAndTheManual(t *testing.T) {
	shipped, manual := uncommented(t), read(t, "docs/configuration.md")+read(t, "docs/jobs.md")
	for _, key := range keysOf(reflect.TypeFor[file]()) {
		if !regexp.MustCompile(`\b` + key + `:`).MatchString(shipped) {
			t.Errorf("scripts/package/config.yaml lacks %s", key)
		}
		if !regexp.MustCompile("[`.]" + key + "[`.]").MatchString(manual) {
			t.Errorf("docs/configuration.md and docs/jobs.md lack %s", key)
		}
	}
}
