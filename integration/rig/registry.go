package rig

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// The one account of a private [Registry].
const (
	RegistryUser     = "ci"
	RegistryPassword = `correct horse "battery"`
	registryBcrypt   = "$2y$04$sandboxdtestregistry..R0PapSa9q1ErSfSYic.OgUk3/PznkPK"
)

// stallBytes is how much of a layer comes before a stall. With containerd's store, Docker reports progress for each MiB.
const stallBytes = 1200 << 10

// Registry is Debian's docker-registry on loopback, behind a proxy that can hold a download up.
type Registry struct {
	// Host starts the names of its images.
	Host string
	// Asked counts requests for manifests, and Stalled the downloads that have been held up.
	Asked, Stalled atomic.Int64

	t       testing.TB
	backend *http.Client
	resumed atomic.Pointer[chan struct{}]
}

// StartRegistry returns an empty registry, which if private asks for basic authentication.
func StartRegistry(t testing.TB, private bool) *Registry {
	t.Helper()
	NeedTool(t, "docker-registry")
	dir := Dir(t)
	socket := filepath.Join(dir, "sock")
	config := fmt.Sprintf("version: 0.1\nstorage: {filesystem: {rootdirectory: %q}}\nhttp: {net: unix, addr: %q, relativeurls: true}\n", dir, socket)
	if private {
		Check(t, os.WriteFile(dir+"/htpasswd", []byte(RegistryUser+":"+registryBcrypt+"\n"), 0o600))
		config += fmt.Sprintf("auth: {htpasswd: {realm: test, path: %q}}\n", dir+"/htpasswd")
	}
	Check(t, os.WriteFile(dir+"/config.yml", []byte(config), 0o600))
	Background(t, exec.Command("docker-registry", "serve", dir+"/config.yml"))
	dial := func(string, string) (net.Conn, error) { return net.Dial("unix", socket) }
	Eventually(t, "the registry listens", func() bool {
		conn, err := dial("", "")
		return err == nil && conn.Close() == nil
	})

	r := &Registry{t: t, backend: &http.Client{Transport: &http.Transport{Dial: dial}}}
	front := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:   func(request *httputil.ProxyRequest) { request.SetURL(&url.URL{Scheme: "http", Host: "registry"}) },
		Transport: r.backend.Transport, ModifyResponse: r.watch, FlushInterval: -1,
	})
	t.Cleanup(func() {
		front.CloseClientConnections()
		front.Close()
	})
	r.Host = front.Listener.Addr().String()
	return r
}

// Stall holds up each download of a large layer part of the way, until resume is called.
func (r *Registry) Stall() (resume func()) {
	resumed := make(chan struct{})
	r.resumed.Store(&resumed)
	return sync.OnceFunc(func() { close(resumed) })
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func (r *Registry) watch(reply *http.Response) error {
	if strings.Contains(reply.Request.URL.Path, "/manifests/") {
		r.Asked.Add(1)
	}
	resumed := r.resumed.Load()
	if resumed == nil || reply.ContentLength <= stallBytes {
		return nil
	}
	wait := readerFunc(func([]byte) (int, error) {
		r.Stalled.Add(1)
		select {
		case <-*resumed:
		case <-reply.Request.Context().Done():
		}
		return 0, io.EOF
	})
	reply.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(io.LimitReader(reply.Body, stallBytes), wait, reply.Body), reply.Body}
	return nil
}

// Publish makes a new image that Docker has never had, under each of the names, which are
// REPOSITORY:TAG. It holds 3 MiB of noise and no program. When the test ends, it is taken off the host.
func (r *Registry) Publish(names ...string) (digest string) {
	r.t.Helper()
	noise := make([]byte, 3<<20)
	_, _ = rand.Read(noise) // never fails
	var layer, zipped bytes.Buffer
	archive := tar.NewWriter(&layer)
	Check(r.t, archive.WriteHeader(&tar.Header{Name: "noise", Mode: 0o644, Size: int64(len(noise))}))
	_, err := archive.Write(noise)
	Check(r.t, err)
	Check(r.t, archive.Close())
	zipper := gzip.NewWriter(&zipped)
	_, err = zipper.Write(layer.Bytes())
	Check(r.t, err)
	Check(r.t, zipper.Close())
	config := fmt.Appendf(nil, `{"architecture": %q, "os": "linux", "config": {"WorkingDir": "/testbed"}, "rootfs": {"type": "layers", "diff_ids": [%q]}}`,
		runtime.GOARCH, digestOf(layer.Bytes()))

	const manifestType = "application/vnd.docker.distribution.manifest.v2+json"
	describe := func(mediaType string, blob []byte) map[string]any {
		return map[string]any{"mediaType": "application/vnd.docker." + mediaType, "size": len(blob), "digest": digestOf(blob)}
	}
	manifest, err := json.Marshal(map[string]any{
		"schemaVersion": 2, "mediaType": manifestType, "config": describe("container.image.v1+json", config),
		"layers": []any{describe("image.rootfs.diff.tar.gzip", zipped.Bytes())},
	})
	Check(r.t, err)
	for _, name := range names {
		repository, tag, _ := strings.Cut(name, ":")
		for _, blob := range [][]byte{config, zipped.Bytes()} {
			upload := r.send(http.MethodPost, "/v2/"+repository+"/blobs/uploads/", "", nil)
			r.send(http.MethodPut, upload+"&digest="+digestOf(blob), "application/octet-stream", blob)
		}
		r.send(http.MethodPut, "/v2/"+repository+"/manifests/"+tag, manifestType, manifest)
	}
	// An image's id is the digest of its configuration, or with containerd's store of its manifest.
	r.t.Cleanup(func() { _ = DockerCommand("rmi", "--force", digestOf(config), digestOf(manifest)).Run() })
	return digestOf(manifest)
}

func digestOf(blob []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(blob)) }

func (r *Registry) send(method, target, mediaType string, body []byte) (location string) {
	r.t.Helper()
	request, err := http.NewRequestWithContext(r.t.Context(), method, "http://registry"+target, bytes.NewReader(body))
	Check(r.t, err)
	request.SetBasicAuth(RegistryUser, RegistryPassword)
	request.Header.Set("Content-Type", mediaType)
	reply, err := r.backend.Do(request)
	Check(r.t, err)
	defer reply.Body.Close()
	if reply.StatusCode >= http.StatusMultipleChoices {
		text, _ := io.ReadAll(reply.Body)
		r.t.Fatalf("%s %s = %s %s", method, target, reply.Status, text)
	}
	return reply.Header.Get("Location")
}

// HasImage asks the real engine.
func HasImage(name string) bool { return DockerCommand("image", "inspect", name).Run() == nil }
