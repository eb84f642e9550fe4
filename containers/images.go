package containers

import (
	"strings"

	"github.com/distribution/reference"
)

// maxImageName is above the longest name that has a registry, a tag and a digest.
const maxImageName = 1024

// Image is what a name stood for when it was looked up.
type Image struct {
	ID      string
	Env     []string
	Volumes []string
	// WorkingDir is the image's WORKDIR, or empty.
	WorkingDir string
	// SizeBytes includes the layers that it shares with other images.
	SizeBytes int64
	// Names are all that it has, by tag and by digest.
	Names []ImageName
	// SavedBy is, for a template's image, the user of the sandbox whose disk it was.
	SavedBy string
}

// CheckImageName says whether name could name an image.
func CheckImageName(name string) error {
	_, err := reference.ParseAnyReference(name)
	return err
}

// IsImageID says whether text is an image's whole id, which no registry can be asked for.
func IsImageID(text string) bool {
	parsed, err := reference.ParseAnyReference(text)
	_, named := parsed.(reference.Named)
	return err == nil && !named
}

// ImageName is a name in its parts, as Docker normalises it. All spellings of one name give equal values.
type ImageName struct {
	// Registry is a host, perhaps with a port. Path is the rest of the repository's name.
	Registry, Path string
	// Exactly one of Tag and Digest is set. Docker ignores a tag beside a digest.
	Tag, Digest string
}

// DefaultRegistry is the registry of a name that gives none.
const DefaultRegistry = "docker.io"

// ParseImageName says false for what is no name, such as an image's whole id.
func ParseImageName(text string) (name ImageName, ok bool) {
	if len(text) > maxImageName {
		return name, false
	}
	named, err := reference.ParseDockerRef(text)
	if err != nil {
		return name, false
	}
	name = ImageName{Registry: reference.Domain(named), Path: reference.Path(named)}
	switch version := named.(type) {
	case reference.Digested:
		name.Digest = version.Digest().String()
	case reference.Tagged:
		name.Tag = version.Tag()
	}
	return name, true
}

// Repository is the name without its tag or digest, as short as Docker shows it.
func (n ImageName) Repository() string {
	if n.Registry != DefaultRegistry {
		return n.Registry + "/" + n.Path
	}
	if official, ok := strings.CutPrefix(n.Path, "library/"); ok && !strings.Contains(official, "/") {
		return official
	}
	return n.Path
}

// String always has the tag or the digest.
func (n ImageName) String() string {
	if n.Digest != "" {
		return n.Repository() + "@" + n.Digest
	}
	return n.Repository() + ":" + n.Tag
}

// SameImage says whether a and b are spellings of one name.
func SameImage(a, b string) bool {
	if a == b {
		return true
	}
	first, ok := ParseImageName(a)
	second, _ := ParseImageName(b)
	return ok && first == second
}

// BuiltLocally returns the recipe's name if name is one of our own images. They
// are never pulled: in a public registry the name could be anybody's.
func BuiltLocally(name string) (recipe string, ok bool) {
	parsed, ok := ParseImageName(name)
	if !ok {
		return "", false
	}
	return strings.CutPrefix(parsed.Repository(), "sandboxd/")
}
