package policy

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

var escapePattern = regexp.MustCompile(`%([0-9A-Fa-f]{2}|[uU][0-9A-Fa-f]{4})`)

// readPath decodes a request's path. It refuses one that servers read in
// different ways, and its error completes "the path has ...".
func readPath(raw string) (string, error) {
	path, err := url.PathUnescape(raw)
	switch {
	case err != nil || !utf8.ValidString(path) || strings.ContainsFunc(path, unicode.IsControl) || strings.Contains(raw, "#"):
		return "", errors.New("a bad escape, a control character, a bare # or bytes that are not UTF-8")
	case strings.Count(path, "/") != strings.Count(raw, "/"):
		return "", errors.New("an encoded slash")
	}
	plain := norm.NFKC.String(path) // in which some servers find dots and slashes
	switch {
	case escapePattern.MatchString(plain):
		return "", errors.New("an escape that is encoded twice")
	case strings.Contains(plain, `\`):
		return "", errors.New("a backslash")
	case strings.Contains(plain, ";"):
		return "", errors.New("a semicolon")
	case strings.Contains(plain, "//"):
		return "", errors.New("a doubled slash")
	}
	for segment := range strings.SplitSeq(plain, "/") {
		if segment = beforeQuery(segment); segment != "" && strings.Trim(segment, ". ") == "" {
			return "", errors.New("a dot segment")
		}
	}
	return path, nil
}

func beforeQuery(text string) string {
	if end := strings.IndexAny(text, "?#"); end >= 0 {
		return text[:end]
	}
	return text
}

// loosePath is a decoded path as the most forgiving server reads it. Denials are matched in this form.
func loosePath(path string) string {
	segments := strings.Split(strings.ToLower(strings.ToUpper(norm.NFKC.String(path))), "/")
	for i, segment := range segments {
		segments[i] = strings.TrimLeft(strings.TrimRight(segment, ". "), " ")
	}
	return strings.Join(segments, "/")
}

var globParts = strings.NewReplacer(`/\*\*/`, `/(?:.*/)?`, `\*\*`, `.*`, `\*`, `[^/]*`)

// compileGlob knows * and **. A regular expression matches in linear time, whatever path a sandbox sends.
func compileGlob(glob string) (*regexp.Regexp, error) {
	return regexp.Compile("^" + globParts.Replace(regexp.QuoteMeta(glob)) + "$")
}

// CheckGlob refuses a path glob that would not match what it seems to.
func CheckGlob(glob string) error {
	switch {
	case !strings.HasPrefix(glob, "/") || len(glob) > MaxPathBytes:
		return errors.New("must start with /, and be at most 4095 bytes long")
	case strings.ContainsAny(glob, "?[]{}"):
		return errors.New("takes only * and ** as wildcards, and no query")
	case escapePattern.MatchString(glob):
		return errors.New("is matched against the decoded path, so write it without % escapes")
	}
	if _, err := readPath((&url.URL{Path: glob}).EscapedPath()); err != nil {
		return errors.New("can match no request, since it has " + err.Error())
	}
	return nil
}
