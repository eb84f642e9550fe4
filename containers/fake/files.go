package fake

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
)

// A container has regular files, by their clean paths. Every directory exists.

// File returns a file's content.
func (c *Container) File(name string) (content []byte, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	content, found = c.files[path.Clean(name)]
	return content, found
}

// SetFile makes or replaces a file.
func (c *Container) SetFile(name string, content []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.files[path.Clean(name)] = content
}

func (c *Container) deleteFiles(match func(name string) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.files, func(name string, _ []byte) bool { return match(name) })
}

func inMemory(spec containers.Spec, name string) bool {
	return slices.ContainsFunc(spec.Writable, func(place api.Tmpfs) bool { return strings.HasPrefix(name, place.Path+"/") })
}

func (c *Container) names() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Sorted(maps.Keys(c.files))
}

func (c *Container) entry(name string) api.Entry {
	content, _ := c.File(name)
	return api.Entry{Name: path.Base(name), Path: name, Type: api.EntryFile, Size: int64(len(content)), Mode: "0644"}
}

func (c *Container) onFiles(request link.Request, stream *link.Stream) (any, error) {
	name := path.Clean(request.Path)
	switch request.Op {
	case link.OpWrite:
		content, err := io.ReadAll(stream)
		if err != nil {
			return nil, api.Errorf(api.CodeInternal, "the upload was cut short")
		}
		c.SetFile(name, content)
		return c.entry(name), nil
	case link.OpList:
		return c.list(request, name+"/*"), nil
	case link.OpGlob:
		return c.list(request, path.Join(name, request.Pattern)), nil
	case link.OpPack:
		if err := stream.SendJSON(link.KindReply, done{}); err != nil {
			return nil, err
		}
		return []string{}, c.pack(name, stream)
	case link.OpPackPlace:
		return []string{}, c.pack(name, stream)
	case link.OpUnpack:
		return c.unpack(name, stream)
	case link.OpRestore:
		if request.Replace {
			c.deleteFiles(func(other string) bool { return strings.HasPrefix(other, name+"/") })
		}
		unpacked, err := c.unpack(name, stream)
		return unpacked.Entries, err
	case link.OpMkdir:
		return api.Entry{Name: path.Base(name), Path: name, Type: api.EntryDirectory, Mode: "0755"}, nil
	case link.OpWatch:
		return nil, watch(name, stream)
	}

	content, found := c.File(name)
	if !found {
		return nil, api.Errorf(api.CodeFileNotFound, "%q does not exist", name)
	}
	switch request.Op {
	case link.OpStat:
		return c.entry(name), nil
	case link.OpRead:
		return nil, send(content, request.MaxBytes, stream)
	case link.OpRemove:
		c.deleteFiles(func(other string) bool { return other == name })
		return done{}, nil
	case link.OpMove:
		c.deleteFiles(func(other string) bool { return other == name })
		c.SetFile(request.To, content)
		return link.Moved{Entry: c.entry(path.Clean(request.To))}, nil
	}
	return nil, api.Errorf(api.CodeInternal, "the fake agent has no operation %q", request.Op)
}

func send(content []byte, maxBytes *int64, stream *link.Stream) error {
	size := int64(len(content))
	if maxBytes != nil && size > *maxBytes {
		return api.TooLarge("the file", size, *maxBytes)
	}
	if err := stream.SendJSON(link.KindReply, size); err != nil {
		return err
	}
	if _, err := stream.SendFrom(bytes.NewReader(content), link.ChunkBytes); err != nil {
		return err
	}
	return stream.CloseWrite()
}

func (c *Container) list(request link.Request, pattern string) link.Page {
	page := link.Page{Last: true}
	for _, name := range c.names() {
		if name <= string(request.After) || !doublestar.MatchUnvalidated(pattern, name) {
			continue
		}
		if len(page.Entries) == request.Limit {
			page.Next = []byte(page.Entries[request.Limit-1].Path)
			break
		}
		page.Entries = append(page.Entries, c.entry(name))
	}
	return page
}

// watch reports no change.
func watch(dir string, stream *link.Stream) error {
	if err := stream.SendJSON(link.KindReply, link.Change{Type: api.ChangeReady, Path: dir}); err != nil {
		return err
	}
	_, _, err := stream.Next()
	return err
}

func (c *Container) pack(dir string, stream *link.Stream) error {
	c.mu.Lock()
	archive := pack(c.files, dir)
	c.mu.Unlock()
	if _, err := stream.SendFrom(bytes.NewReader(archive), link.ChunkBytes); err != nil {
		return err
	}
	return stream.CloseWrite()
}

func pack(files map[string][]byte, dir string) []byte {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed) // nothing here can fail
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if inside, found := strings.CutPrefix(name, dir+"/"); found {
			_ = archive.WriteHeader(&tar.Header{Name: inside, Mode: 0o644, Size: int64(len(files[name]))})
			_, _ = archive.Write(files[name])
		}
	}
	_ = archive.Close()
	return packed.Bytes()
}

func (c *Container) unpack(dir string, stream *link.Stream) (api.Unpacked, error) {
	unpacked := api.Unpacked{Skipped: []string{}}
	archive := tar.NewReader(stream)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, stream)
			return unpacked, err
		}
		var content []byte
		if err == nil {
			content, err = io.ReadAll(archive)
		}
		if err != nil {
			return unpacked, api.Errorf(api.CodeInvalidArchive, "%v", err)
		}
		unpacked.Entries++
		if header.Typeflag == tar.TypeReg {
			c.SetFile(path.Join(dir, header.Name), content)
		}
	}
}
