package main

import (
	"encoding/json"
	"errors"
	"log"
	"net/http"
	"regexp"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
)

const maxBodyBytes = 1 << 20

var uuid = regexp.MustCompile(`^(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// cellRunner runs each cell in a new sandbox with no network.
type cellRunner struct {
	sandboxd *client.Client
	users    []user
	timeout  time.Duration
	enabled  bool
}

type object = map[string]any

func (c *cellRunner) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	status, reply := c.run(w, r)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(reply)
}

func (c *cellRunner) run(w http.ResponseWriter, r *http.Request) (status int, reply object) {
	user, ok := signedIn(c.users, r)
	if !ok {
		return http.StatusUnauthorized, object{"detail": "sign in with a bearer token"}
	}
	var body struct {
		Content *string `json:"content"`
	}
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBodyBytes)).Decode(&body)
	notebook := r.PathValue("notebook_id")
	switch {
	case !uuid.MatchString(notebook) || !uuid.MatchString(r.PathValue("cell_id")):
		return http.StatusBadRequest, object{"detail": "the ids of the notebook and the cell must be UUIDs"}
	case err != nil || body.Content == nil:
		return http.StatusBadRequest, object{"detail": `the body must be {"content": "CODE"}, of up to 1 MiB`}
	case !user.owns(notebook):
		return http.StatusNotFound, object{"error": "no such notebook"}
	case !c.enabled:
		return http.StatusNotImplemented, object{"detail": "this server does not run cells", "code": "NOTEBOOK_RUN_NOT_IMPLEMENTED"}
	}

	// The tenant gives this user a quota of their own. A browser that leaves cancels the context, and so the cell.
	result, err := c.sandboxd.WithTenant(user.Name).RunCell(r.Context(), api.CellRun{
		Cell:    api.Cell{Content: *body.Content, TimeoutSeconds: c.timeout.Seconds()},
		Sandbox: api.Spec{Labels: map[string]string{"notebook": notebook}},
	})
	if problem, ok := errors.AsType[*api.Error](err); ok && problem.Code == api.CodeQuotaExceeded {
		return http.StatusTooManyRequests, object{"detail": "too many cells are running; try again soon"}
	} else if err != nil {
		log.Printf("run a cell for %q: %v", user.Name, err)
		return http.StatusInternalServerError, object{"detail": "the cell could not be run"}
	}
	// Code that raised or timed out has run too: its error is for the user.
	return http.StatusOK, object{"result": result.Result, "error": result.Error}
}
