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

// uncommented does as the shipped file says. Prose has one space after its "#".
func uncommented(t *testing.T) string {
	return regexp.MustCompile(`(?m)^#([a-z]|  )`).ReplaceAllString(read(t, "scripts/package/config.yaml"), "$1")
}

func TestTheShippedFileHoldsTheBuiltInValuesCommentedOrNot(t *testing.T) {
	builtIn, enabled := mustLoad(t, ""), mustLoad(t, uncommented(t))

	if shipped := mustLoad(t, read(t, "scripts/package/config.yaml")); !reflect.DeepEqual(shipped, builtIn) {
		t.Errorf("as shipped = %+v, want %+v", shipped, builtIn)
	}
	if len(enabled.Profiles) < 2 || enabled.Quotas != builtIn.Quotas || enabled.Retention != builtIn.Retention ||
		!reflect.DeepEqual(enabled.Profiles["default"], builtIn.Profiles["default"]) {
		t.Errorf("uncommented = %+v, want an example and %+v", enabled, builtIn)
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
