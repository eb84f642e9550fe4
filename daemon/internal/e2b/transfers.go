package e2b

import (
	"cmp"
	"compress/gzip"
	"io"
	"mime"
	"mime/multipart"
	"path"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

const (
	maxUploadFiles = 10_000
	// maxPartHeadBytes bounds all that comes between two files of a form, of which the library would hold 10 MiB.
	maxPartHeadBytes = 64 << 10
	// decodingBytes is for the buffers of a form and of gzip, and for a part's headers.
	decodingBytes = 1 << 20
)

func health(c *call, _ service.Sandbox) error { return c.done(nil) }

func download(c *call, sandbox service.Sandbox) error {
	f, err := c.files(sandbox)
	if err != nil {
		return err
	}
	name := f.resolve(c.query.Get("path"))
	content, err := f.Read(c.Context(), name, "", nil)
	if err != nil {
		return err
	}
	// A browser must not run a sandbox's file as a page of this origin.
	c.Header().Set("X-Content-Type-Options", "nosniff")
	c.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": path.Base(name)}))
	return c.Download(content)
}

type written struct {
	Name string `json:"name"`
	Path string `json:"path"`
	Type string `json:"type"`
}

func (c *call) write(f files, name string, content io.Reader) (written, error) {
	if name == "" {
		return written{}, invalid("path: give one in the query, or as the file's name in the form")
	}
	entry, err := f.Write(c.Context(), f.resolve(name), "", content)
	return written{entry.Name, entry.Path, "file"}, err
}

func upload(c *call, sandbox service.Sandbox) error {
	f, err := c.files(sandbox)
	if err != nil {
		return err
	}
	if err := c.Reserve(decodingBytes); err != nil {
		return err
	}
	body, err := c.decompressed()
	if err != nil {
		return err
	}
	mediaType, parameters, _ := mime.ParseMediaType(c.request.Header.Get("Content-Type"))
	if mediaType == "multipart/form-data" {
		return c.ok(c.writeForm(f, body, parameters["boundary"]))
	}
	file, err := c.write(f, c.query.Get("path"), body)
	return c.ok([]written{file}, err)
}

func (c *call) decompressed() (io.Reader, error) {
	switch c.request.Header.Get("Content-Encoding") {
	case "", "identity":
		return c.Body(), nil
	case "gzip":
		unpacked, err := gzip.NewReader(c.Body())
		if err != nil {
			return nil, invalid("the body is not gzip")
		}
		return callersFault{unpacked}, nil
	}
	return nil, invalid("Content-Encoding: must be gzip, or left out")
}

// callersFault keeps a damaged body from being taken for a fault of the daemon's.
type callersFault struct{ io.Reader }

func (r callersFault) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && err != io.EOF && api.CodeOf(err) == "" { //nolint:errorlint // A Reader returns it bare.
		err = invalid("the body is damaged, or was cut short")
	}
	return n, err
}

type cutShort struct{}

func (cutShort) Read([]byte) (int, error) { return 0, io.ErrUnexpectedEOF }

func (c *call) writeForm(f files, body io.Reader, boundary string) ([]written, error) {
	bounded := &io.LimitedReader{R: body}
	// The library takes an end of input amid a part's headers for the end of the form. So it never sees one.
	form := multipart.NewReader(io.MultiReader(bounded, strings.NewReader("\r\n"), cutShort{}), boundary)
	results := []written{}
	for range maxUploadFiles + 1 {
		bounded.N = maxPartHeadBytes
		part, err := form.NextRawPart()
		if err == io.EOF { //nolint:errorlint // It is bare after the last boundary.
			_, err = io.Copy(io.Discard, bounded)
			return results, err
		} else if err != nil {
			return nil, invalid("the form is damaged, or was cut short")
		}
		if part.FormName() != "file" {
			continue
		}
		bounded.N = 1 << 62
		file, err := c.write(f, cmp.Or(c.query.Get("path"), fileName(part)), callersFault{part})
		if err := cmp.Or(err, c.Reserve(2*fair.SizeOf(file))); err != nil {
			return nil, err
		}
		results = append(results, file)
	}
	return nil, invalid("a form may have %d parts", maxUploadFiles)
}

// fileName keeps the directories, which the library's drops, and undoes the three escapes of an HTML form.
func fileName(part *multipart.Part) string {
	_, parameters, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
	return strings.NewReplacer("%22", `"`, "%0A", "\n", "%0D", "\r").Replace(parameters["filename"])
}
