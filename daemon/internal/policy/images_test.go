package policy

import (
	"strings"
	"testing"

	"github.com/distribution/reference"

	"github.com/sandboxd/sandboxd/api"
)

var (
	someHex    = strings.Repeat("ab", 32)
	someDigest = "sha256:" + someHex
)

func profileOfImages(t testing.TB, images ...string) *Profile {
	profile := &Profile{Name: "p", Image: "sandboxd/base", Images: images}
	for _, text := range images {
		if !IsImagePattern(text) {
			continue
		}
		pattern, err := ParseImagePattern(text)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		profile.ImagePatterns = append(profile.ImagePatterns, pattern)
	}
	return profile
}

func TestEverySpellingOfAListedImageIsThatImage(t *testing.T) {
	profile := profileOfImages(t, "docker.io/library/python:3", "cafe:latest", "r.test/a@"+someDigest, someDigest, "*")
	for asked, want := range map[string]string{
		"":                                     "sandboxd/base",
		"sandboxd/base:latest":                 "sandboxd/base",
		"docker.io/sandboxd/base":              "sandboxd/base",
		"index.docker.io/sandboxd/base:latest": "sandboxd/base",
		"python:3":                             "docker.io/library/python:3",
		"cafe":                                 "cafe:latest", // as it was asked for, Docker would try it as an id
		"r.test/a:ignored@" + someDigest:       "r.test/a@" + someDigest,
		someDigest:                             someDigest,
	} {
		got, byPattern, err := profile.PermitImage(asked)
		if got != want || byPattern || err != nil {
			t.Errorf("PermitImage(%q) = %q, %v, %v, want %q", asked, got, byPattern, err, want)
		}
	}
}

func TestPatternsMatchNormalisedNames(t *testing.T) {
	const refused = ""
	for _, c := range []struct{ pattern, asked, want string }{
		{"swebench/*", "swebench/x", "swebench/x:latest"},
		{"swebench/*", "docker.io/swebench/sweb.eval.x86_64.a_1776_b-1:v2", "swebench/sweb.eval.x86_64.a_1776_b-1:v2"},
		{"index.docker.io/swebench/*", "swebench/x:1@" + someDigest, "swebench/x@" + someDigest},
		{"swebench/*", "swebench/x/y", refused},
		{"swebench/*", "swebench", refused},
		{"swebench/*", "r.test/swebench/x", refused},
		{"r.test/acme/**", "r.test/acme/a/b:1", "r.test/acme/a/b:1"},
		{"r.test/acme/**", "r.test/acme-evil/a", refused},
		{"r.test/acme/**", "r.test/acme/../other/a", refused},
		{"r.test/acme/**", "r.test:444/acme/a", refused},
		{"r.test/acme/**", "r.test.evil.test/acme/a", refused},
		{"r.test/a.b/*", "r.test/axb/c", refused},
		{"localhost:5000/*", "localhost:5000/sandboxd-x", "localhost:5000/sandboxd-x:latest"},
		{"*", "library/python", "python:latest"},
		{"library/py*", "python", "python:latest"},
		{"*", "acme/python", refused},
		{"python:*", "python@" + someDigest, "python@" + someDigest},
		{"python:3.*", "python:3.13-slim", "python:3.13-slim"},
		{"python:3.*", "python:2.7", refused},
		{"python:3.*", "python:3.13@" + someDigest, refused},
		{"acme/*:stable", "acme/a", refused},

		// No other registry.
		{"**", "a/b/c", "a/b/c:latest"},
		{"**", "r.test/a", refused},
		{"*/*", "localhost/a", refused},
		{"acme*/*", "acme.test/a", refused},
		{"acme*/*", "acme:80/a", refused},
		{"**", "Host/a", refused},
		{"**", "docker.io/r.test/a", refused},
		{"**", "docker.io/localhost/a", refused},
		// No id.
		{"**", someHex, refused},
		{"**", "library/" + someHex, someHex + ":latest"},
		{"**", someDigest, refused},
		{"**", "sha256:abab", refused},
		{"**", "docker.io/library/sha256:abab", refused},
		{"**", "@" + someDigest, refused},
		{"**", "abababababab", "abababababab:latest"},
		// None of ours.
		{"**", "sandboxd/data", refused},
		{"**", "sandboxd/base:other", refused},
		{"*/*", "index.docker.io/sandboxd/data", refused},
		{"**", "sandboxd-templates/a", refused},
		{"sand*", "library/sandboxd-a", refused},
		// The pattern is no name.
		{"acme/*", "acme/*", refused},
		{"**", strings.Repeat("a", 1<<20), refused},
	} {
		got, byPattern, err := profileOfImages(t, c.pattern).PermitImage(c.asked)
		if got != c.want || byPattern != (c.want != refused) || (api.CodeOf(err) == api.CodeForbidden) != (c.want == refused) {
			t.Errorf("under %s, PermitImage(%.100q) = %q, %v, %v, want %q", c.pattern, c.asked, got, byPattern, err, c.want)
		}
	}
}

func TestAPatternThatCannotMeanWhatItSaysIsRefused(t *testing.T) {
	for _, text := range []string{
		"*.test/a", "r.test:*/a", "acme/***", "acme/A*", "acme/*@" + someDigest, "acme/*@*", "acme//*", "acme/*/", "/*", "acme/[a-z]*",
		"acme/*:", "sandboxd/*", "docker.io/sandboxd/**", "sandboxd-*", "sha256:*", "https://r.test/*",
	} {
		if _, err := ParseImagePattern(text); err == nil {
			t.Errorf("%s was accepted", text)
		}
	}
}

func FuzzImagePattern(f *testing.F) {
	f.Add("**", "docker.io/r.test/a")
	f.Add("r.test:5000/a*/**:v*", "r.test:5000/ab/c/d:v1")
	f.Add("*", "library/python@"+someDigest)
	f.Fuzz(func(t *testing.T, text, asked string) {
		pattern, err := ParseImagePattern(text)
		if err != nil {
			return
		}
		profile := &Profile{Image: "sandboxd/base", ImagePatterns: []ImagePattern{pattern}}
		image, byPattern, _ := profile.PermitImage(asked)
		if !byPattern {
			return
		}
		// This is how Docker reads what it is sent.
		read, err := reference.ParseAnyReference(image)
		named, isName := read.(reference.Named)
		if err != nil || !isName || reference.IsNameOnly(named) || reference.Domain(named) != pattern.registry {
			t.Fatalf("%q lets %q through as %q, which is no full name in %s", text, asked, image, pattern.registry)
		}
		for _, prefix := range []string{"sandboxd/", "sandboxd-", "sha256:"} {
			if strings.HasPrefix(reference.FamiliarString(named), prefix) {
				t.Fatalf("%q lets %q through as %q", text, asked, image)
			}
		}
	})
}
