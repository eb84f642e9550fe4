package policy

import (
	"math/rand/v2"
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
)

// ruleOf takes entries such as "+GET /a/*" and "-* /b".
func ruleOf(t *testing.T, host string, access api.Access, entries ...string) HostRule {
	t.Helper()
	parsed, err := ParseRuledHost(host)
	if err != nil {
		t.Fatal(err)
	}
	rule := HostRule{Name: host, Host: parsed, Access: access}
	for _, entry := range entries {
		method, glob, _ := strings.Cut(entry[1:], " ")
		requests, err := NewRequests([]string{method}, glob)
		if err != nil {
			t.Fatal(err)
		}
		if entry[0] == '+' {
			rule.Allow = append(rule.Allow, requests)
		} else {
			rule.Deny = append(rule.Deny, requests)
		}
	}
	return rule
}

func TestTheNarrowestRuleDecidesAndAnyDenialWins(t *testing.T) {
	rules := &HostRules{List: []HostRule{
		ruleOf(t, "*.a.test", api.AccessFull, "-GET /admin/**", "-delete /**"),
		ruleOf(t, "read.a.test", api.AccessReadOnly, "+POST /repos/*/search", "+POST /**/git-upload-pack"),
		ruleOf(t, "read.a.test:8443", api.AccessReadWrite),
		ruleOf(t, "one.a.test:443", api.AccessFull),
		ruleOf(t, "npm.test", api.AccessReadOnly),
	}}
	for request, want := range map[string]string{
		"PUT x.a.test:443 /":                         "",
		"PUT read.a.test:443 /":                      "read.a.test does not allow",
		"PUT read.a.test:8443 /":                     "",
		"PURGE read.a.test:8443 /":                   "read.a.test:8443 is read-write",
		"GET one.a.test:80 /":                        "one.a.test:443 is for another port",
		"DELETE one.a.test:443 /":                    "*.a.test denies",
		"delete x.a.test:443 /":                      "*.a.test refuses a method",
		"TRACE x.a.test:443 /":                       "*.a.test refuses CONNECT, TRACE",
		"PRI x.a.test:443 *":                         "*.a.test takes only HTTP/1",
		"POST x.a.test:443 /?a=1&%5Fmethod=DELETE":   "*.a.test refuses the query",
		"POST read.a.test:443 /repos/a%20b/search":   "",
		"POST read.a.test:443 /repos/a/b/search":     "read.a.test does not allow",
		"POST read.a.test:443 /repos/a/Search":       "read.a.test does not allow",
		"POST read.a.test:443 /git-upload-pack":      "",
		"POST read.a.test:443 /a/b/git-upload-pack":  "",
		"GET x.a.test:443 /administrators/C%23/9%25": "",
		"HEAD read.a.test:443 /admin":                "*.a.test denies",
		"GET x.a.test:443 /ADMIN./x":                 "*.a.test denies",
		"GET x.a.test:443 /%20adm%C4%B1n":            "*.a.test denies",
		"GET x.a.test:443 /admin%3F":                 "*.a.test denies",
		"GET x.a.test:443 /ａdmin/x":                  "*.a.test denies",
		"GET x.a.test:443 /x/．．／admin":               "*.a.test refuses a path that has a dot segment",
		"GET x.a.test:443 /x/..%20/admin":            "*.a.test refuses a path that has a dot segment",
		"GET x.a.test:443 /x/%c0%ae%c0%ae/admin":     "*.a.test refuses a path that has a bad escape",
		"GET x.a.test:443 /admin%00":                 "*.a.test refuses a path that has a bad escape",
		"GET x.a.test:443 /%25u0061dmin":             "*.a.test refuses a path that has an escape",
		"GET npm.test:443 /@scope%2fname":            "",
	} {
		words := strings.Fields(request)
		place, _ := ParseRule(words[1])
		path, query, _ := strings.Cut(words[2], "?")
		rule, got := rules.Judge(Target{Name: place.name, Port: place.ports[0]}, Request{Method: words[0], Host: words[1], Path: path, Query: query})
		if got != "" {
			got = rule.Name + " " + got
		}
		if !strings.HasPrefix(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", request, got, want)
		}
	}
	for host, passes := range map[string]bool{"NPM.test.": true, "npm.test:443": true, "npm.test:444": false, "": false, "*.npm.test": false, "npm.test@x": false} {
		if _, refusal := rules.Judge(Target{Name: "npm.test", Port: 443}, Request{Method: "GET", Host: host, Path: "/"}); (refusal == "") != passes {
			t.Errorf("the Host header %q gave %q", host, refusal)
		}
	}
}

func TestNoReadingOfAnAllowedPathLeavesWhatWasAllowed(t *testing.T) {
	rules := &HostRules{List: []HostRule{ruleOf(t, "a.test", "", "+GET /open/**", "-* /open/shut/**")}}
	pieces := strings.Fields(`/ / / / open shut SHUT %73hut x . .. %2e %2E %252e %2f %252F \ %5c ; %3b %25 %20 2e`)
	random, passed := rand.New(rand.NewPCG(1, 2)), 0
	for range 20_000 {
		raw := "/open/"
		for range random.IntN(7) {
			raw += pieces[random.IntN(len(pieces))]
		}
		if _, refusal := rules.Judge(Target{Name: "a.test", Port: 443}, Request{Method: "GET", Host: "a.test", Path: raw}); refusal != "" {
			continue
		}
		passed++
		for reading, decodings := raw, 0; decodings < 4; decodings++ {
			withoutParameters, _, _ := strings.Cut(reading, ";")
			if read := strings.ToLower(path.Clean(strings.ReplaceAll(withoutParameters, `\`, "/"))); !Within("/open", read) || Within("/open/shut", read) {
				t.Fatalf("%s passed, and can be read as %s", raw, read)
			}
			if decoded, err := url.PathUnescape(reading); err == nil {
				reading = decoded
			}
		}
	}
	if passed < 1000 {
		t.Errorf("only %d paths passed", passed)
	}
}

func TestTheRootsGoWhereLandlockAllows(t *testing.T) {
	for writable, want := range map[string]string{"/dev": "/dev/shm", "/workspace /tmp": "/tmp", "/workspace /data": "/data", "/workspace": "/workspace", "/dev/null /tmp/x": ""} {
		profile := Profile{Tmpfs: []api.Tmpfs{{Path: "/data"}}, Filesystem: &api.Filesystem{ReadWrite: strings.Fields(writable)}}
		if got := strings.TrimSuffix(profile.TrustFile(), "/.sandboxd-roots.pem"); got != want {
			t.Errorf("with %s writable they go in %q, want %q", writable, got, want)
		}
	}
}
