// Package document reads a YAML file as people write it, and names each fault with its line and key.
package document

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxFileBytes is the size limit of a document.
const MaxFileBytes = 4 << 20

// ReadText reads a file as UTF-8, unless a byte order mark says otherwise.
func ReadText(path string, maxBytes int64) (string, error) {
	source, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer source.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(source, unicode.BOMOverride(transform.Nop)), maxBytes+1))
	if err == nil && int64(len(text)) > maxBytes {
		return "", fmt.Errorf("larger than the limit of %d bytes", maxBytes)
	}
	return string(text), err
}

// InFile starts each line of an error with the file's name, unless it has it.
func InFile(path string, err error) error {
	if _, named := errors.AsType[*fs.PathError](err); named || err == nil {
		return err
	}
	return errors.New(path + ": " + strings.ReplaceAll(err.Error(), "\n", "\n"+path+": "))
}
