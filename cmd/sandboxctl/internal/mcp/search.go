package mcp

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/exit"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/hints"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/paths"
)

const (
	// batchBytes bounds the names that one grep is given, well within what the smallest sandbox takes.
	batchBytes = 128 << 10
	// grepFailed is its status for an error. 1 means only that nothing matched.
	grepFailed = 2
	// maxComplaintBytes bounds what is shown of grep's own errors.
	maxComplaintBytes = 1000
)

type searchInput struct {
	Pattern      string `json:"pattern" jsonschema:"A POSIX extended regular expression, as for grep -E. Write [0-9] for a digit."`
	Path         string `json:"path,omitempty" jsonschema:"A directory or a file. The working directory by default."`
	Glob         string `json:"glob,omitempty" jsonschema:"Only these files, such as *.py, *.{c,h} or src/**/test_*. One with no slash matches at any depth."`
	Literal      bool   `json:"literal,omitempty" jsonschema:"Take the pattern as plain text."`
	IgnoreCase   bool   `json:"ignore_case,omitempty"`
	ContextLines uint8  `json:"context_lines,omitempty" jsonschema:"Show this many lines before and after each match."`
	FilesOnly    bool   `json:"files_only,omitempty" jsonschema:"Give only the names of the files that match."`
}

// grepArgv has only options that both GNU's and BusyBox's grep know. With -a, a file that is not UTF-8 is searched too.
func (in searchInput) grepArgv(patterns []string) []string {
	argv := []string{"grep", "-a", "-H", "-n"}
	if in.Literal {
		argv = append(argv, "-F")
	} else {
		argv = append(argv, "-E")
	}
	if in.IgnoreCase {
		argv = append(argv, "-i")
	}
	if in.FilesOnly {
		argv = append(argv, "-l")
	} else if in.ContextLines > 0 {
		argv = append(argv, "-C", fmt.Sprint(in.ContextLines))
	}
	for _, pattern := range patterns {
		argv = append(argv, "-e", pattern)
	}
	return append(argv, "--")
}

// findings is what a search has for the model so far.
type findings struct {
	text                    strings.Builder
	full                    bool
	largeFiles, binaryLines int
	complaints              string
}

// search has the daemon pick the files, since greps differ in how they walk and filter.
func (s *sandbox) search(ctx context.Context, id string, in searchInput) (*mcp.CallToolResult, error) {
	patterns, err := grepPatterns(in.Pattern, in.Literal)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, seconds(defaultTimeoutSeconds))
	defer cancel()
	files, err := s.filesToSearch(ctx, id, in)
	if err != nil {
		return nil, err
	}
	var found findings
	var names []string
	for _, file := range files {
		if file.Size > maxSourceBytes {
			found.largeFiles++
		} else {
			names = append(names, file.Path)
		}
	}
	for rest := names; len(rest) > 0 && !found.full; {
		var batch []string
		batch, rest = cutBatch(rest)
		err := s.grep(ctx, id, append(in.grepArgv(patterns), batch...), &found)
		if errors.Is(err, context.DeadlineExceeded) {
			found.complaints = fmt.Sprintf("the search was ended after %d s; narrow it", defaultTimeoutSeconds)
			break
		}
		if err != nil {
			return nil, err
		}
	}
	return found.reply(len(names)), nil
}

// filesToSearch gives regular files in the order of their paths, each named by way of the path that was asked for.
func (s *sandbox) filesToSearch(ctx context.Context, id string, in searchInput) ([]api.Entry, error) {
	start, err := paths.Expand(ctx, s.client, id, cmp.Or(in.Path, "."))
	if err != nil {
		return nil, err
	}
	top, err := paths.Stat(ctx, s.client, id, start)
	if err != nil {
		return nil, err
	}
	if top.Type == api.EntryFile {
		return []api.Entry{{Path: asOperand(start), Size: top.Size}}, nil
	}
	if top.Type != api.EntryDirectory {
		return nil, errors.New("path is neither a directory nor a regular file")
	}
	if filepath.IsAbs(in.Glob) || paths.StartsAtHome(in.Glob) {
		return nil, errors.New("glob is relative to path; give the directory there")
	}
	if strings.HasPrefix(in.Glob, "!") {
		return nil, errors.New(`glob cannot leave files out; name those to search, and write \! for a ! that starts a name`)
	}
	pattern := cmp.Or(in.Glob, "*")
	if strings.HasSuffix(pattern, "/") {
		pattern += "**"
	}
	if !strings.Contains(pattern, "/") {
		pattern = "**/" + pattern
	}
	entries, err := s.client.Glob(ctx, id, quoteGlob(strings.TrimSuffix(top.Path, "/"))+"/"+pattern)
	if err != nil {
		return nil, err
	}
	var files []api.Entry
	for _, entry := range entries {
		name, err := filepath.Rel(top.Path, entry.Path)
		if err != nil || entry.Type != api.EntryFile || isPassedOver(name, pattern) {
			continue
		}
		if start != "." {
			name = strings.TrimSuffix(start, "/") + "/" + name
		}
		files = append(files, api.Entry{Path: asOperand(name), Size: entry.Size})
	}
	return files, nil
}

func quoteGlob(name string) string {
	return strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`, `{`, `\{`, `}`, `\}`).Replace(name)
}

// asOperand keeps grep from taking a file for its standard input.
func asOperand(name string) string {
	if name == "-" {
		return "./-"
	}
	return name
}

// isPassedOver says whether a file is in a directory that tools fill, and that the pattern does not name.
func isPassedOver(name, pattern string) bool {
	return slices.ContainsFunc([]string{".git", ".venv", "__pycache__", "node_modules"}, func(dir string) bool {
		return strings.Contains("/"+name, "/"+dir+"/") && !strings.Contains(pattern, dir+"/")
	})
}

func cutBatch(names []string) (batch, rest []string) {
	size := 0
	for i, name := range names {
		size += len(name) + 9 // and its NUL and pointer
		if size > batchBytes {
			return names[:i], names[i:]
		}
	}
	return names, nil
}

// grep adds one run's matches to found, and ends the run once that is full.
func (s *sandbox) grep(ctx context.Context, id string, argv []string, found *findings) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	output, sink := io.Pipe()
	var result api.Result
	var stderr hints.Tails
	ended := make(chan error, 1)
	go func() {
		var err error
		result, err = s.client.ExecStream(ctx, id, api.Command{Argv: argv}, sink, stderr.Watch(io.Discard))
		_ = sink.Close()
		ended <- err
	}()
	found.take(bufio.NewReader(output))
	if found.full {
		stop()
		_ = output.Close()
	}
	err := <-ended
	switch {
	case found.full:
		return nil
	case err != nil:
		return err
	case result.Outcome == api.OutcomeStartFailed:
		return fmt.Errorf("search needs grep in the sandbox: %s", result.Message)
	case result.Outcome != api.OutcomeExited:
		return exit.Like(result)
	case exit.StatusOf(result) >= grepFailed:
		found.complaints = strings.TrimSpace(strings.Join(stderr.Texts(), ""))
	}
	return nil
}

func (f *findings) take(output *bufio.Reader) {
	for {
		next, err := readLine(output, maxMatchBytes)
		if err != nil {
			return
		}
		if next.hasNUL {
			f.binaryLines++
			continue
		}
		shown := asUTF8(next.start)
		if next.cut {
			shown += " [the line goes on]"
		}
		if f.text.Len()+len(shown) >= maxTextBytes {
			f.full = true
			return
		}
		f.text.WriteString(shown + "\n")
	}
}

func (f *findings) reply(searched int) *mcp.CallToolResult {
	var notes []string
	if f.text.Len() == 0 && f.complaints == "" {
		notes = append(notes, fmt.Sprintf("no matches in %d files", searched))
	}
	if f.full {
		notes = append(notes, "there is more: narrow the pattern, the path or the glob")
	}
	if f.binaryLines > 0 {
		notes = append(notes, fmt.Sprintf("lines of binary files left out: %d", f.binaryLines))
	}
	if f.largeFiles > 0 {
		notes = append(notes, fmt.Sprintf("files over %s that were not searched: %d", display.Size(maxSourceBytes), f.largeFiles))
	}
	if f.complaints != "" {
		notes = append(notes, display.Clip(asUTF8(f.complaints), maxComplaintBytes))
	}
	reply := notedReply(f.text.String(), notes)
	reply.IsError = f.text.Len() == 0 && f.complaints != ""
	return reply
}
