package policy

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
)

// ImagePattern matches the names of images in one registry.
type ImagePattern struct {
	registry string
	path     *regexp.Regexp
	tag      *regexp.Regexp // nil for any tag or digest
}

// IsImagePattern tells a pattern from a name.
func IsImagePattern(text string) bool { return strings.Contains(text, "*") }

// ParseImagePattern reads a name in which * stands for any text within one part, and ** across parts.
func ParseImagePattern(text string) (ImagePattern, error) {
	registry, rest := containers.DefaultRegistry, text
	first, after, several := strings.Cut(text, "/")
	// This is how Docker tells a host from the first part of a path.
	if several && (strings.ContainsAny(first, ".:") || first == "localhost" || first != strings.ToLower(first)) {
		registry, rest = first, after
	}
	path, tag, tagged := strings.Cut(rest, ":")
	sample, valid := containers.ParseImageName(registry + "/" + strings.ReplaceAll(rest, "*", "x"))
	switch {
	case IsImagePattern(registry):
		return ImagePattern{}, errors.New("a registry's name cannot have a *; write a pattern for each registry")
	case !valid || sample.Digest != "" || strings.Contains(rest, "***"):
		return ImagePattern{}, errors.New("write a name in lower case and with no digest, with * for any text within one part and ** across parts")
	case !patternsMayMatch(sample):
		return ImagePattern{}, errors.New("no pattern matches such names, among them all that start with sandboxd/ or sandboxd-; list each image by its name")
	}
	pattern := ImagePattern{registry: sample.Registry, path: compileStars(path)}
	if tagged && tag != "*" {
		pattern.tag = compileStars(tag)
	}
	return pattern, nil
}

func compileStars(text string) *regexp.Regexp {
	stars := strings.NewReplacer(`\*\*`, `.*`, `\*`, `[^/]*`)
	return regexp.MustCompile("^" + stars.Replace(regexp.QuoteMeta(text)) + "$")
}

func (p ImagePattern) matches(name containers.ImageName) bool {
	if name.Registry != p.registry {
		return false
	}
	if p.tag != nil && (name.Tag == "" || !p.tag.MatchString(name.Tag)) {
		return false
	}
	// In the default registry, python is library/python too.
	return p.path.MatchString(name.Path) || name.Registry == containers.DefaultRegistry && p.path.MatchString(name.Repository())
}

// patternsMayMatch says false for the daemon's own names, and for those that Docker would take for something else.
func patternsMayMatch(name containers.ImageName) bool {
	// Docker keeps names in their short form, and that of docker.io/other.example/x is in another registry.
	if short, _ := containers.ParseImageName(name.String()); short != name {
		return false
	}
	repository := name.Repository()
	// With a tag, these are the start of an image's id.
	if slices.Contains([]string{"sha256", "sha384", "sha512"}, repository) {
		return false
	}
	return !strings.HasPrefix(repository, "sandboxd/") && !strings.HasPrefix(repository, "sandboxd-")
}

// NamedImages returns the images that the profile lists one by one, with its default first.
func (p *Profile) NamedImages() []string {
	return slices.DeleteFunc(append([]string{p.Image}, p.Images...), IsImagePattern)
}

// PermitImage returns the spelling by which to ask an engine for an image, and whether only a pattern
// permits it. That is the profile's own spelling or the normal one, so a caller's never reaches the engine.
func (p *Profile) PermitImage(asked string) (image string, byPattern bool, err error) {
	if asked == "" {
		return p.Image, false, nil
	}
	for _, listed := range p.NamedImages() {
		if containers.SameImage(listed, asked) {
			return listed, false, nil
		}
	}
	name, ok := containers.ParseImageName(asked)
	matches := func(pattern ImagePattern) bool { return pattern.matches(name) }
	if ok && patternsMayMatch(name) && slices.ContainsFunc(p.ImagePatterns, matches) {
		return name.String(), true, nil
	}
	listed := strings.Join(append([]string{p.Image}, p.Images...), ", ")
	return "", false, api.Errorf(api.CodeForbidden, "image: the profile %q does not list %.500q; it lists: %s", p.Name, asked, listed)
}
