package notebook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/client"
)

func TestANotebookIsSavedThroughALinkAndKeepsItsMode(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := errors.Join(os.MkdirAll("a/b", 0o755), os.WriteFile("a/old", nil, 0o600), os.Chmod("a/old", 0o662), os.Symlink("a/b", "dir"),
		os.Symlink("../old", "a/b/link"), os.Symlink("dir/link", "chain"), os.Symlink("a/new", "dangling"), os.Symlink("loop", "loop")); err != nil {
		t.Fatal(err)
	}
	for link, target := range map[string]string{"chain": "a/old", "dangling": "a/new"} {
		save, err := openOutput(nil, link)
		if err == nil {
			err = save(strings.NewReader("saved"))
		}
		_, notLink := os.Readlink(link)
		if content, _ := os.ReadFile(target); err != nil || notLink != nil || string(content) != "saved" {
			t.Errorf("%s: error %v, link %v, and %s holds %q", link, err, notLink, target, content)
		}
	}
	if info, err := os.Stat("a/old"); err != nil || info.Mode() != 0o662 {
		t.Errorf("the file is %v (%v), want its mode kept", info, err)
	}
	if _, err := openOutput(nil, "loop"); err == nil || !strings.Contains(err.Error(), "too many levels") {
		t.Errorf("a loop gave %v", err)
	}
}

func TestAnInterruptedCellKeepsItsOutputSoFar(t *testing.T) {
	t.Chdir(t.TempDir())
	listener, err := net.Listen("unix", "sock")
	if err != nil {
		t.Fatal(err)
	}
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for _, output := range []string{
			`"stream", "name": "stdout", "text": "gone"`, `"clear_output"`,
			`"display_data", "data": {"text/plain": "0%"}, "metadata": {}, "display_id": "bar"`,
			`"stream", "name": "stdout", "text": "so "`, `"stream", "name": "stdout", "text": "far"`,
			`"update_display_data", "data": {"text/plain": "50%"}, "metadata": {}, "display_id": "bar"`,
		} {
			_, _ = io.WriteString(w, `{"output": {"output_type": `+output+"}}\n")
		}
		// More than a socket holds, so that the client has read the outputs once this is written.
		_, _ = io.WriteString(w, strings.Repeat(" ", 8<<20))
		interrupt()
		<-r.Context().Done()
	})}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	book, err := Parse([]byte(`{"nbformat": 4, "cells": [{"cell_type": "code", "source": "work()"}]}`))
	if err != nil {
		t.Fatal(err)
	}
	var stdout, stderr, saved bytes.Buffer

	err = Runner{Client: client.New("sock"), SandboxID: "box", Output: "-", Stdout: &stdout, Stderr: &stderr}.Run(ctx, book)

	const want = `"outputs":[{"data":{"text/plain":["50%"]},"metadata":{},"output_type":"display_data"},` +
		`{"name":"stdout","output_type":"stream","text":["so far"]},{"ename":"Interrupted",`
	_ = json.Compact(&saved, stdout.Bytes())
	if !errors.Is(err, context.Canceled) || !strings.Contains(saved.String(), want) || !strings.Contains(stderr.String(), "work() ... interrupted") {
		t.Errorf("error %v, progress %q, saved %s", err, &stderr, &saved)
	}
}
