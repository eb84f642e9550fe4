package web

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/sandboxd/sandboxd/integration/rig"
)

func files(texts map[string]string) fstest.MapFS {
	tree := fstest.MapFS{}
	for name, text := range texts {
		tree[name] = &fstest.MapFile{Data: []byte(text), Mode: 0o644}
	}
	return tree
}

// Wheel returns version 1.0 of a Python package whose one module has its name.
func Wheel(t testing.TB, name, source string) (fileName string, content []byte) {
	t.Helper()
	info := name + "-1.0.dist-info/"
	var buffer bytes.Buffer
	archive := zip.NewWriter(&buffer)
	rig.Check(t, errors.Join(archive.AddFS(files(map[string]string{
		name + ".py":      source,
		info + "METADATA": "Metadata-Version: 2.1\nName: " + name + "\nVersion: 1.0\n",
		info + "WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		info + "RECORD":   fmt.Sprintf("%s.py,,\n%sMETADATA,,\n%[2]sWHEEL,,\n%[2]sRECORD,,\n", name, info),
	})), archive.Close()))
	return name + "-1.0-py3-none-any.whl", buffer.Bytes()
}

// Index serves one Python package on mux. pip finds it with --index-url URL/simple,
// and fetches the file from filesURL, which must lead to mux too.
func Index(t testing.TB, mux *http.ServeMux, filesURL, name, source string) {
	t.Helper()
	fileName, wheel := Wheel(t, name, source)
	mux.Handle("/simple/"+name+"/", Bytes("text/html", fmt.Appendf(nil, `<!DOCTYPE html><a href="%s/files/%s">%[2]s</a>`, filesURL, fileName)))
	mux.Handle("/files/"+fileName, Bytes("application/octet-stream", wheel))
}

// Registry serves version 1.0.0 of the npm package @scope/name on mux, which url leads to.
func Registry(t testing.TB, mux *http.ServeMux, url, scope, name, source string) {
	t.Helper()
	manifest := fmt.Sprintf(`"name": "@%s/%s", "version": "1.0.0"`, scope, name)
	var buffer bytes.Buffer
	compressed := gzip.NewWriter(&buffer)
	archive := tar.NewWriter(compressed)
	rig.Check(t, errors.Join(
		archive.AddFS(files(map[string]string{"package/package.json": "{" + manifest + "}", "package/index.js": source})),
		archive.Close(), compressed.Close()))
	tarball := "/tarballs/" + name + ".tgz"
	mux.Handle(tarball, Bytes("application/octet-stream", buffer.Bytes()))
	mux.Handle("/@"+scope+"%2f"+name, Bytes("application/json", fmt.Appendf(nil,
		`{%s, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {%[1]s, "dist": {"tarball": %q}}}}`, manifest, url+tarball)))
}

// Bytes answers every request with content.
func Bytes(contentType string, content []byte) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		_, _ = w.Write(content)
	})
}

// Repository returns a git server, to be mounted at /NAME/. Its one commit holds
// the file "data". It skips the test unless the host has git.
func Repository(t testing.TB, name string, data io.Reader, size int64) http.Handler {
	t.Helper()
	rig.NeedTool(t, "git")
	root, env := t.TempDir(), []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1"}
	git := func(stdin io.Reader, args ...string) {
		command := exec.Command("git", append([]string{"--git-dir", filepath.Join(root, name)}, args...)...)
		command.Stdin, command.Env = stdin, env
		rig.Output(t, command)
	}
	git(nil, "init", "--bare", "--initial-branch=main")
	// One stored pack, which the server copies out at little cost.
	git(io.MultiReader(
		bytes.NewReader(fmt.Appendf(nil, "commit refs/heads/main\ncommitter test <test@git.test> 0 +0000\ndata 0\nM 644 inline data\ndata %d\n", size)),
		io.LimitReader(data, size),
	), "-c", "core.compression=0", "-c", "fastimport.unpackLimit=0", "fast-import", "--big-file-threshold=1m")
	program, err := exec.LookPath("git")
	rig.Check(t, err)
	return &cgi.Handler{Path: program, Args: []string{"http-backend"}, Env: append(env, "GIT_PROJECT_ROOT="+root, "GIT_HTTP_EXPORT_ALL=1")}
}
