package containers

import (
	"strings"

	"github.com/distribution/reference"
)

// Image is what a name stood for when it was looked up.
type Image struct {
	ID      string
	Env     []string
	Volumes []string
}

// CheckImageName says whether name could name an image.
func CheckImageName(name string) error {
	_, err := reference.ParseAnyReference(name)
	return err
}

// BuiltLocally returns the recipe's name if name is one of our own images. They
// are never pulled: in a public registry the name could be anybody's.
func BuiltLocally(name string) (recipe string, ok bool) {
	named, err := reference.ParseNormalizedNamed(name)
	if err != nil {
		return "", false
	}
	return strings.CutPrefix(reference.FamiliarName(named), "sandboxd/")
}
