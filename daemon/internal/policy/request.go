package policy

import (
	"net/url"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/api"
)

// Request is what rules see of an HTTP request. Path and Query are as they were sent.
type Request struct {
	Method, Host, Path, Query string
	Header                    map[string][]string
	WebSocket                 bool
}

// overrides are headers that make some servers act on another method, path or host than the one that was judged.
var overrides = []string{
	"x-http-method-override", "x-http-method", "x-method-override",
	"x-original-url", "x-original-uri", "x-rewrite-url", "x-forwarded-uri", "x-forwarded-prefix",
	"forwarded", "x-forwarded-host", "x-original-host", "x-host",
}

// Judge returns the rule that decides on a request, and why it refuses, or "".
// The reason holds none of the sandbox's own text. The target must have a rule.
func (h *HostRules) Judge(target Target, request Request) (rule *HostRule, refusal string) {
	rule = h.For(target)
	if refusal = rule.refuseForm(target, request); refusal != "" {
		return rule, refusal
	}
	// A wider rule's denials hold too.
	var denying []*HostRule
	readsPaths := anyPath(rule.Allow)
	for i := range h.List {
		if other := &h.List[i]; len(other.Deny) > 0 && anyNames([]Rule{other.Host}, target) {
			denying, readsPaths = append(denying, other), readsPaths || anyPath(other.Deny)
		}
	}
	var path string
	if readsPaths {
		var err error
		if path, err = readPath(request.Path); err != nil {
			return rule, "refuses a path that has " + err.Error()
		}
	}
	for _, other := range denying {
		if denies(other.Deny, request.Method, path) {
			return other, "denies this method and path"
		}
	}
	methods, known := AccessMethods(rule.Access)
	switch {
	case known && hasMethod(methods, request.Method), slices.ContainsFunc(rule.Allow, func(allowed Requests) bool {
		return hasMethod(allowed.Methods, request.Method) && (allowed.exact == nil || allowed.exact.MatchString(path))
	}):
		return rule, ""
	case len(rule.Allow) == 0:
		return rule, "is " + string(rule.Access) + ", and does not allow this method"
	}
	return rule, "does not allow this method and path"
}

// RefusePort says why the rule's host is closed on a port, or returns "".
func (r *HostRule) RefusePort(port uint16) string {
	if r.Host.hasPort(port) {
		return ""
	}
	return "is for another port, and a host with rules is closed on the rest"
}

// refuseForm refuses what would make the method and the path mean nothing.
func (r *HostRule) refuseForm(target Target, request Request) string {
	switch {
	case !r.Host.hasPort(target.Port):
		return r.RefusePort(target.Port)
	case !target.isHost(request.Host):
		return "refuses a Host header that differs from the host and port of the connection"
	case !methodPattern.MatchString(request.Method):
		return "refuses a method that is not in capitals"
	case slices.Contains([]string{"CONNECT", "TRACE", "TRACK"}, request.Method):
		return "refuses CONNECT, TRACE and TRACK, as every rule does"
	case !strings.HasPrefix(request.Path, "/"):
		return "takes only HTTP/1 requests for a path"
	case request.WebSocket && r.Access != api.AccessFull:
		return "refuses a WebSocket, which needs full access"
	}
	for name := range request.Header {
		// CGI and its heirs take _ for -.
		if name = strings.ReplaceAll(strings.ToLower(name), "_", "-"); slices.Contains(overrides, name) {
			return "refuses the header " + name
		}
	}
	for pair := range strings.FieldsFuncSeq(request.Query, func(c rune) bool { return c == '&' || c == ';' }) {
		name, _, _ := strings.Cut(pair, "=")
		// PHP takes . for _, and skips spaces before a name.
		name, _ = url.QueryUnescape(name)
		if name = strings.ToLower(strings.TrimSpace(name)); name == "_method" || name == ".method" {
			return "refuses the query parameter _method"
		}
	}
	return ""
}

// isHost says whether a Host header names the target.
func (t Target) isHost(header string) bool {
	if header == t.Name {
		return true
	}
	host, err := ParseRuledHost(header)
	return err == nil && host.Name() == t.Name && host.hasPort(t.Port)
}

func hasMethod(methods []string, method string) bool {
	return methods == nil || slices.Contains(methods, method)
}

func anyPath(list []Requests) bool {
	return slices.ContainsFunc(list, func(requests Requests) bool { return requests.Path != "" })
}

// denies errs towards a match: servers answer HEAD as they do GET, and many ignore case and a last slash.
func denies(list []Requests, method, path string) bool {
	whole, cut := strings.TrimSuffix(loosePath(path), "/"), strings.TrimSuffix(loosePath(beforeQuery(path)), "/")
	return slices.ContainsFunc(list, func(denied Requests) bool {
		return (hasMethod(denied.Methods, method) || method == "HEAD" && hasMethod(denied.Methods, "GET")) &&
			(denied.loose == nil || slices.ContainsFunc([]string{whole, whole + "/", cut, cut + "/"}, denied.loose.MatchString))
	})
}
