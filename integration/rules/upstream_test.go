//go:build integration

package rules_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
	"github.com/sandboxd/sandboxd/integration/rig/web"
)

func TestConnectionsGoThroughTheUpstreamProxy(t *testing.T) {
	t.Parallel()
	w := newSite(t, "api.test", "full.test", "tunnel.test")
	proxy := web.NewProxy(t, w.site.Address, "fleet", "pass word")
	config := func(password string) string {
		return w.config("pool: 0") + fmt.Sprintf(`upstream_proxy: {url: "http://fleet:%s@%s", direct: ["full.test:%d"]}`, password, proxy.Place, w.port)
	}
	w.Daemon = rig.Start(t, rig.Options{Config: config("pass%20word")})
	box := w.Box(api.Spec{Network: online()})

	box.Want("curl -ksS "+w.url("api.test")+"/ruled "+w.url("tunnel.test")+" "+w.url("full.test"), "okokok")
	w.wantAuthorization(t, "api.test/ruled", "Bearer "+key)
	judged := fmt.Sprintf("CONNECT %s:%d", w.site.Address, w.port)
	if asked := proxy.Asked(); !slices.Equal(asked, []string{judged, judged}) {
		t.Errorf("the proxy was asked %q, want %s twice", asked, judged)
	}

	if !w.Reload(config("out-of-date")) {
		t.Fatal("the reload was refused")
	}
	reply := w.Box(api.Spec{Network: online()}).Out("curl -sS " + w.url("api.test"))
	if rig.WantText(t, reply, "upstream proxy answered 407"); strings.Contains(reply+w.Log(), "out-of-date") {
		t.Error("the proxy's password is in the reply or the log")
	}
}
