package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/hostfile"
)

// collector copies a sandbox's matching files into one host directory, as regular files only.
type collector struct {
	client   *client.Client
	sandbox  api.Sandbox
	patterns []string
	out      *os.Root // the caller closes it
	// room is what may still be copied. A sandbox's files fit in its memory and its disk,
	// unless they are sparse or linked so as to fill the host's disk.
	room int64
}

// newCollector tries the patterns and the directory, so that a mistake in either does not waste a run.
func newCollector(ctx context.Context, c *client.Client, sandbox api.Sandbox, patterns []string, dir string) (*collector, error) {
	for _, pattern := range patterns {
		if !filepath.IsLocal(pattern) || strings.HasPrefix(pattern, "~/") {
			return nil, fmt.Errorf("--collect %q: give a pattern within the working directory, and relative to it", pattern)
		}
		if _, err := c.Glob(ctx, sandbox.ID, pattern); err != nil {
			return nil, fmt.Errorf("--collect: %w", err)
		}
	}
	out, err := hostfile.MakeRoot(dir)
	if err != nil {
		return nil, fmt.Errorf("--out: %w", err)
	}
	return &collector{c, sandbox, patterns, out, sandbox.Limits.MemoryBytes + sandbox.Limits.DiskBytes}, nil
}

// collect lists what it copied or skipped, without the content. It says why on stderr for each that it skips.
func (c *collector) collect(ctx context.Context, stderr io.Writer) ([]api.Artifact, error) {
	artifacts, seen := []api.Artifact{}, map[string]bool{}
	for _, pattern := range c.patterns {
		entries, err := c.client.Glob(ctx, c.sandbox.ID, pattern)
		if err != nil {
			return artifacts, err
		}
		matched := false
		for _, entry := range entries {
			if entry.Type == api.EntryDirectory {
				continue
			}
			if matched = true; seen[entry.Path] {
				continue
			}
			seen[entry.Path] = true
			artifact, err := c.take(ctx, entry, stderr)
			if err != nil {
				return artifacts, err
			}
			if artifacts = append(artifacts, artifact); artifact.Skipped != "" {
				display.Warn(stderr, "skipped %s: %s", artifact.Path, artifact.Skipped)
			}
		}
		if !matched {
			display.Warn(stderr, "no file matches %q; DIR/** matches all of a directory's", pattern)
		}
	}
	return artifacts, nil
}

func (c *collector) take(ctx context.Context, entry api.Entry, stderr io.Writer) (api.Artifact, error) {
	name, err := filepath.Rel(c.sandbox.Workdir, entry.Path)
	if err != nil || !filepath.IsLocal(name) {
		return api.Artifact{Path: entry.Path, Size: entry.Size, Skipped: "it is outside the working directory"}, nil
	}
	artifact := api.Artifact{Path: name, Size: entry.Size}
	content, err := c.client.ReadFile(ctx, c.sandbox.ID, entry.Path, client.ReadOptions{Beneath: c.sandbox.Workdir, MaxBytes: max(c.room, 1)})
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Code != api.CodeSandboxGone {
		artifact.Skipped = refusal.Detail
		return artifact, nil
	} else if err != nil {
		return artifact, err
	}
	defer content.Close()
	artifact.Size, err = withProgress(stderr, content, entry.Size, func(content io.Reader) (int64, error) {
		return hostfile.Replace(c.out, name, hostfile.Permissions(entry), content)
	})
	c.room -= artifact.Size
	return artifact, err
}
