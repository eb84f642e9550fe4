package e2b

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/daemon/internal/gate/gatetest"
)

func (r route) target(id string) string {
	target := strings.NewReplacer("{id}", id, "{name}", "kept", "{context}", "default").Replace(r.pattern)
	if strings.HasPrefix(target, "/") {
		return "PUT " + target
	}
	return target
}

func sign(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "v1_" + base64.RawStdEncoding.EncodeToString(sum[:])
}

func TestEveryRouteGivesNothingToAnybodyButItsOwner(t *testing.T) {
	keys := gatetest.Keys("ann", "bob", "admin")
	f := start(t, settings+keys)
	anns, sibling, bobs := f.create("ann"), f.create("ann"), f.create("bob")
	id, wrong := anns.SandboxID, "e2b_0123456789abcdef"
	f.want(http.StatusCreated, "kept", "POST /sandboxes/"+id+"/snapshots", withKey("ann"), `{"name": "kept"}`)
	before := f.want(http.StatusOK, id, "GET /sandboxes/"+id, withKey("ann"), "")
	borrowing := func(other session) header {
		return session{SandboxID: id, EnvdAccessToken: other.EnvdAccessToken, TrafficAccessToken: other.TrafficAccessToken}.header()
	}
	strangers := map[string]header{
		"nothing":                     {},
		"the id alone":                {"E2b-Sandbox-Id": id},
		"a wrong key and token":       {"E2b-Sandbox-Id": id, "X-API-Key": wrong, accessHeader: wrong, trafficHeader: wrong},
		"a token as the key":          {"E2b-Sandbox-Id": id, "X-API-Key": anns.EnvdAccessToken},
		"a sibling's tokens":          borrowing(sibling),
		"the tokens of another's":     borrowing(bobs),
		"another's tokens, by a host": {"Host": "49983-" + id + ".sbx.test", "E2b-Sandbox-Id": bobs.SandboxID, accessHeader: bobs.EnvdAccessToken},
	}

	var said strings.Builder
	for _, route := range routes() {
		for who, headers := range strangers {
			status, reply := f.send(route.target(id), headers, "{}")
			said.WriteString(reply)
			if status != http.StatusUnauthorized {
				t.Errorf("%s with %s = %d %s, want 401", route.pattern, who, status, reply)
			}
		}
		for _, other := range []string{"bob", "admin"} {
			if route.name == "create" {
				continue
			}
			status, reply := f.send(route.target(id), header{"X-API-Key": gatetest.KeyOf(other), "E2b-Sandbox-Id": id}, "{}")
			lists := status == http.StatusOK && strings.HasPrefix(route.name, "list")
			refused := status == http.StatusUnauthorized || status == http.StatusNotFound || status == http.StatusNotImplemented
			if strings.Contains(reply, id) || lists && strings.Contains(reply, "kept") || !lists && !refused {
				t.Errorf("%s with the key %s = %d %s, want nothing of ann's", route.pattern, other, status, reply)
			}
			if !lists {
				said.WriteString(reply)
			}
		}
	}

	f.want(http.StatusBadRequest, "no template", "POST /v2/sandboxes", withKey("bob"), `{"templateID": "kept"}`)
	f.want(http.StatusOK, before, "GET /sandboxes/"+id, withKey("ann"), "")
	f.want(http.StatusOK, "kept", "GET /snapshots", withKey("ann"), "")
	f.want(http.StatusNoContent, "", "POST /sandboxes/"+id+"/pause", withKey("ann"), "")
	all := said.String() + f.recorded()
	if !strings.Contains(all, "request.refused") || !strings.Contains(all, pausedPrefix) {
		t.Error("the events lack the refusals or the pause")
	}
	secrets := []string{wrong, gatetest.KeyOf("ann"), gatetest.KeyOf("bob")}
	for _, s := range []session{anns, sibling, bobs} {
		secrets = append(secrets, s.SandboxID, s.EnvdAccessToken, s.TrafficAccessToken)
	}
	for _, secret := range secrets {
		if strings.Contains(all, secret) {
			t.Errorf("%s is in an error, an event or the log", secret)
		}
	}
}

func TestEachSecretOpensOnlyItsOwnRoutes(t *testing.T) {
	f := start(t, settings+gatetest.Keys("ann"))
	box := f.create("ann")
	traffic := header{"E2b-Sandbox-Id": box.SandboxID, trafficHeader: box.TrafficAccessToken, accessHeader: box.TrafficAccessToken}
	f.want(http.StatusOK, "default", "GET /contexts", traffic, "")
	for _, target := range []string{"POST /execute", "GET /files?path=f", "POST /process.Process/Start"} {
		f.want(http.StatusUnauthorized, "token", target, traffic, "")
	}
	f.want(http.StatusUnauthorized, "key", "GET /v2/sandboxes", box.header(), "")
	f.want(http.StatusUnauthorized, "key", "GET /v1/sandboxes", header{"Authorization": "Bearer " + box.EnvdAccessToken}, "")

	atItsHost := header{"Host": "49983-" + box.SandboxID + ".sbx.test", "X-API-Key": gatetest.KeyOf("ann"), "Authorization": "Bearer " + gatetest.KeyOf("ann")}
	f.want(http.StatusNotFound, "", "GET /v2/sandboxes", atItsHost, "")
	f.want(http.StatusNotFound, "", "GET /v1/sandboxes", atItsHost, "")
}

func TestTokensAndSignaturesEndWithTheirKey(t *testing.T) {
	f := start(t, settings+gatetest.Keys("ann"))
	old := f.create("ann")
	signed := "GET /files?path=.profile&signature=" + url.QueryEscape(sign(".profile:read::"+old.EnvdAccessToken))
	f.want(http.StatusOK, "PATH", signed, nil, "")

	f.check(f.Reload(fmt.Sprintf("%skeys: {ann: {sha256: \"%x\"}}", settings, sha256.Sum256([]byte("changed")))))

	f.want(http.StatusUnauthorized, "", signed, nil, "")
	f.want(http.StatusUnauthorized, "", "GET /health", old.header(), "")
	renewed := f.open("POST /v2/sandboxes/"+old.SandboxID+"/connect", header{"X-API-Key": "changed"}, "")
	f.want(http.StatusNoContent, "", "GET /health", renewed.header(), "")
	f.want(http.StatusUnauthorized, "", "GET /health", old.header(), "")
}

func TestASignedURLIsTriedOnlyOnTheSandboxThatItsHostNames(t *testing.T) {
	f := start(t, settings+gatetest.Keys("ann"))
	box, other := f.create("ann"), f.create("ann")
	signed := "GET /files?path=.profile&signature=" + url.QueryEscape(sign(".profile:read::"+box.EnvdAccessToken))

	f.want(http.StatusOK, "PATH", signed, nil, "")
	f.want(http.StatusOK, "PATH", signed, header{"Host": "49983-" + box.SandboxID + ".sbx.test"}, "")
	f.want(http.StatusUnauthorized, "signature", signed, header{"Host": "49983-" + other.SandboxID + ".sbx.test"}, "")
}

func TestTheProtocolIsOffUnlessItIsConfigured(t *testing.T) {
	f := start(t, strings.Replace(settings, "e2b:", "#", 1)+gatetest.Keys("ann"))
	f.want(http.StatusNotFound, "no route", "POST /v2/sandboxes", header{"Authorization": "Bearer " + gatetest.KeyOf("ann"), "X-API-Key": gatetest.KeyOf("ann")}, "")
}
