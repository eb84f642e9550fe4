package workspace

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
)

// What one run may collect.
const (
	maxArtifacts = 1000
	// MaxArtifactBytes is for all of them together.
	MaxArtifactBytes = 32 << 20
)

// Collect returns the files that match the patterns, by path. A file that it
// cannot take is listed with the reason, and so is a pattern that fails.
func (w Workspace) Collect(ctx context.Context, patterns []string) []api.Artifact {
	workdir := w.lease.Plan.Workdir
	matches, notes := map[string]int64{}, []api.Artifact{}
	for _, pattern := range patterns {
		page, err := w.lease.Agent.Glob(w.as(ctx), workdir, pattern, true, w.listing(nil, maxArtifacts))
		more := page.Next != nil
		for _, entry := range page.Entries {
			if _, known := matches[entry.Path]; known || len(matches) < maxArtifacts {
				matches[entry.Path] = entry.Size
			} else {
				more = true
			}
		}
		if err != nil {
			notes = append(notes, api.Artifact{Path: pattern, Skipped: w.reason(ctx, err)})
		} else if more {
			notes = append(notes, api.Artifact{Path: pattern, Skipped: fmt.Sprintf("this pattern has more matches, past the limit of %d files", maxArtifacts)})
		}
	}

	artifacts, room := make([]api.Artifact, 0, len(matches)), int64(MaxArtifactBytes)
	for _, path := range slices.Sorted(maps.Keys(matches)) {
		artifact := api.Artifact{Path: strings.TrimPrefix(path, strings.TrimSuffix(workdir, "/")+"/"), Size: matches[path]}
		content, err := w.readWhole(ctx, path, room)
		switch {
		case err == nil:
			artifact.ContentBase64 = content
			artifact.Size = int64(len(content))
			room -= artifact.Size
		case api.CodeOf(err) == api.CodeTooLarge:
			artifact.Skipped = fmt.Sprintf("too large: a run collects at most %d bytes in all", MaxArtifactBytes)
		case api.CodeOf(err) == api.CodeFileNotFound && strings.ContainsRune(path, '\uFFFD'):
			artifact.Skipped = "its name is not UTF-8; rename it, or collect an archive that holds it"
		default:
			artifact.Skipped = w.reason(ctx, err)
		}
		artifacts = append(artifacts, artifact)
	}
	return append(artifacts, notes...)
}

func (w Workspace) readWhole(ctx context.Context, path string, maxBytes int64) ([]byte, error) {
	file, err := w.lease.Agent.ReadFile(w.as(ctx), path, w.lease.Plan.Workdir, &maxBytes)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := w.reserve(file.Size); err != nil {
		return nil, err
	}
	content := make([]byte, file.Size)
	_, err = io.ReadFull(file, content)
	return content, err
}

func (w Workspace) reason(ctx context.Context, err error) string {
	return containers.Reason(w.lease.ExplainTo(ctx, err))
}
