package main

import (
	"archive/tar"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/exit"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/hostfile"
)

func TestOnlyAnIDBeforeTheColonMeansASandbox(t *testing.T) {
	for word, want := range map[string]place{
		"box:a:b": {"box", "a:b"}, "box:": {"box", "."}, "./a:b": {"", "./a:b"}, "/t/a:b": {"", "/t/a:b"}, ":a": {"", ":a"}, "box": {"", "box"},
	} {
		if got := parsePlace(word); got != want {
			t.Errorf("parsePlace(%q) = %v, want %v", word, got, want)
		}
	}
}

func TestTargetsFollowTheRulesOfCp(t *testing.T) {
	for _, c := range []struct {
		source string
		isTree bool
		target string
		found  api.EntryType
		want   string
	}{
		{"a/f", false, "t", "", "t"},
		{"a/f", false, "t/", "", "t/f"},
		{"a/f", false, "t", api.EntryFile, "t"},
		{"a/f", false, "/", api.EntryDirectory, "/f"},
		{"a/d", true, "t/", "", "t/"},
		{"a/d/", true, "t", api.EntryDirectory, "t/d"},
		{"a/d/.", true, "t", api.EntryDirectory, "t"},
		{"a/..", true, "t", api.EntryDirectory, "t"},
		{"/", true, "t", api.EntryDirectory, "t"},
		{"a/d", true, "t", api.EntryFile, ""},
	} {
		if got, err := destination(c.source, c.isTree, c.target, c.found); got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%+v gave %q (%v)", c, got, err)
		}
	}
}

// lyingDaemon gives the same answers whatever is asked, as for a sandbox whose agent was taken over.
func lyingDaemon(t *testing.T, entry api.Entry, archive ...tar.Header) (socket string) {
	t.Chdir(t.TempDir()) // keeps the socket's path short
	listener, err := net.Listen("unix", "sock")
	if err != nil {
		t.Fatal(err)
	}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch filepath.Base(r.URL.Path) {
		case "stat":
			_ = json.NewEncoder(w).Encode(entry)
		case "glob":
			_ = json.NewEncoder(w).Encode(api.EntryList{Entries: []api.Entry{entry}})
		case "archive":
			out := tar.NewWriter(w)
			for _, header := range archive {
				_ = out.WriteHeader(&header)
			}
			_ = out.Close()
		}
	})}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() {
		_ = server.Close()
		// If Serve has yet to begin, it would close this later, and remove the socket in the next test's directory.
		_ = listener.Close()
	})
	return "sock"
}

func wantNames(t *testing.T, pattern, want string) {
	t.Helper()
	if names, _ := filepath.Glob(pattern); strings.Join(names, " ") != want {
		t.Errorf("%s matches %q, want %q", pattern, names, want)
	}
}

func TestWhatASandboxSendsStaysUnderTheTarget(t *testing.T) {
	for name, archive := range map[string][]tar.Header{
		"a name that climbs": {{Name: "../escaped"}},
		"a link that climbs": {{Name: "up", Typeflag: tar.TypeSymlink, Linkname: ".."}, {Name: "up/escaped"}},
	} {
		t.Run(name, func(t *testing.T) {
			status, _, stderr := invoke(t, lyingDaemon(t, api.Entry{Type: api.EntryDirectory}, archive...), "cp", "box:dir", "out")
			if wantNames(t, "*", "out sock"); status != exit.OwnError || !strings.Contains(stderr, "leads out") {
				t.Errorf("cp gave %d and %q", status, stderr)
			}
		})
	}
	liar := api.Entry{Type: api.EntryFile, Name: "../escaped", Path: "/workspace/../escaped"}
	t.Run("a file that renames itself", func(t *testing.T) {
		invoke(t, lyingDaemon(t, liar), "cp", "box:file", "out/")
		wantNames(t, "*", "out sock")
		wantNames(t, "out/*", "out/file")
	})
	t.Run("a match that climbs", func(t *testing.T) {
		files, err := newCollector(t.Context(), client.New(lyingDaemon(t, liar)), api.Sandbox{ID: "box", Workdir: "/workspace"}, []string{"*"}, "out")
		if err != nil {
			t.Fatal(err)
		}
		defer files.out.Close()
		if artifacts, err := files.collect(t.Context(), io.Discard); err != nil || len(artifacts) != 1 || artifacts[0].Skipped == "" {
			t.Errorf("collected %+v (%v), want one that is skipped", artifacts, err)
		}
		wantNames(t, "*", "out sock")
	})
}

func TestACutDownloadLeavesTheOldFileWhole(t *testing.T) {
	t.Chdir(t.TempDir())
	root, err := hostfile.MakeRoot(".")
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	_, _ = hostfile.Replace(root, "file", 0o644, strings.NewReader("old"))

	_, err = hostfile.Replace(root, "file", 0o644, io.MultiReader(strings.NewReader("new"), iotest.ErrReader(io.ErrUnexpectedEOF)))

	if content, _ := os.ReadFile("file"); err == nil || string(content) != "old" {
		t.Errorf("the file holds %q after the error %v", content, err)
	}
	wantNames(t, "*", "file")
}
