package e2b

import (
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/server"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

// route is one row of the table: who is let in, what is done, and how an error is written.
type route struct {
	name, pattern string
	admit         func(*call) (policy.Principal, error)
	handle        func(*call) error
	fail          func(server.Exchange, *api.Error) error
}

func routes() []route {
	const (
		builds  = "building templates is not supported; use `sandboxctl template build`, or createSnapshot, and pass its name as the template"
		volumes = "volumes are not supported; use pause or createSnapshot to keep files"
		secrets = "secrets are not supported; ask an admin to add the credential to the profile's network.rules"
	)
	return []route{
		control("create", "POST /sandboxes", create),
		control("create", "POST /v2/sandboxes", create),
		control("list", "GET /v2/sandboxes", list),
		control("info", "GET /sandboxes/{id}", inTurn(info)),
		control("kill", "DELETE /sandboxes/{id}", inTurn(kill)),
		control("connect", "POST /sandboxes/{id}/connect", inTurn(connect)),
		control("connect", "POST /v2/sandboxes/{id}/connect", inTurn(connect)),
		control("timeout", "POST /sandboxes/{id}/timeout", onLive(setTimeout)),
		control("pause", "POST /sandboxes/{id}/pause", inTurn(pause)),
		control("metrics", "GET /sandboxes/{id}/metrics", onLive(metrics)),
		control("network", "PUT /sandboxes/{id}/network", onLive(updateNetwork)),
		control("fork", "POST /sandboxes/{id}/fork", onLive(fork)),
		control("snapshot", "POST /sandboxes/{id}/snapshots", onLive(snapshot)),
		control("listSnapshots", "GET /snapshots", listSnapshots),
		control("deleteSnapshot", "DELETE /templates/{name}", deleteSnapshot),

		refused("/sandboxes", "this route is not supported; use a later SDK"),
		refused("/sandboxes/", "this route is not supported"),
		refused("/v2/sandboxes/", "this route is not supported"),
		refused("/templates", builds),
		refused("/templates/", builds),
		refused("/v2/templates/", builds),
		refused("/v3/templates", builds),
		refused("/volumes", volumes),
		refused("/volumes/", volumes),
		refused("/volumecontent/", volumes),
		refused("/secrets", secrets),
		refused("/secrets/", secrets),

		{"health", "GET /health", byToken, onSandbox(health), failInside},
		{"download", "GET /files", byTokenOrSignature("read"), onSandbox(download), failInside},
		{"upload", "POST /files", byTokenOrSignature("write"), onSandbox(upload), failInside},

		streaming("process.Process/Start", startProcess),
		streaming("process.Process/Connect", connectProcess),
		streaming("process.Process/StreamInput", streamInput),
		unary("process.Process/List", listProcesses),
		unary("process.Process/SendInput", onProcess(sendInput)),
		unary("process.Process/CloseStdin", onProcess(closeStdin)),
		unary("process.Process/SendSignal", onProcess(sendSignal)),
		unary("process.Process/Update", onProcess(resize)),

		unary("filesystem.Filesystem/Stat", onFiles(stat)),
		unary("filesystem.Filesystem/ListDir", onFiles(listDir)),
		unary("filesystem.Filesystem/MakeDir", onFiles(makeDir)),
		unary("filesystem.Filesystem/Move", onFiles(move)),
		unary("filesystem.Filesystem/Remove", onFiles(remove)),
		streaming("filesystem.Filesystem/WatchDir", watchDir),
		unary("filesystem.Filesystem/CreateWatcher", createWatcher),
		unary("filesystem.Filesystem/GetWatcherEvents", getWatcherEvents),
		unary("filesystem.Filesystem/RemoveWatcher", removeWatcher),

		interpreter("execute", "POST /execute", execute),
		interpreter("createContext", "POST /contexts", createContext),
		interpreter("listContexts", "GET /contexts", listContexts),
		interpreter("restartContext", "POST /contexts/{context}/restart", restartContext),
		interpreter("removeContext", "DELETE /contexts/{context}", removeContext),
	}
}

// inside is a handler of a route that a sandbox's token opens.
type inside func(*call, service.Sandbox) error

func control(name, pattern string, handle func(*call) error) route {
	return route{name, pattern, byKey, handle, failControl}
}

func refused(pattern, reason string) route {
	return control("unsupported", pattern, func(*call) error { return unsupported("%s", reason) })
}

func unary(method string, handle inside) route {
	_, name, _ := strings.Cut(method, "/")
	return route{name, "POST /" + method, byToken, onSandbox(handle), failUnary}
}

func streaming(method string, handle inside) route {
	route := unary(method, handle)
	route.fail = failStream
	return route
}

func interpreter(name, pattern string, handle inside) route {
	return route{name, pattern, byEitherToken, onSandbox(handle), failInterpreter}
}
