package mcp

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/exit"
)

const (
	cellTool = "run_cell"
	// trialPatience is within the time that clients give a listing of tools.
	trialPatience = 25 * time.Second
	// trialLabel marks the sandbox that is made only to be asked.
	trialLabel = "sandboxctl.mcp"
	// findIPython looks for it without the second that an import takes.
	findIPython = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('IPython'))"
)

// cellOffer keeps run_cell off the list of tools unless the sandbox is known to have IPython.
// The tool can still be called, and then says what is missing.
type cellOffer struct {
	box *sandbox
	// announce tells the client that the list has changed.
	announce func()

	mu     sync.Mutex
	listed bool // whether the client has had a list
	works  bool
	// asked is the sandbox that works is about, or empty for a trial or for none.
	asked string
}

// filter is the middleware that applies the offer.
func (o *cellOffer) filter(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		result, err := next(ctx, method, request)
		list, isList := result.(*mcp.ListToolsResult)
		if err == nil && isList && !o.forListing(ctx) {
			list.Tools = slices.DeleteFunc(slices.Clone(list.Tools), func(tool *mcp.Tool) bool { return tool.Name == cellTool })
		}
		return result, err
	}
}

// forListing asks at the first listing. Until a tool is called there is no sandbox, and
// none should hold its name or use up its lifetime, so a short-lived one of its kind answers.
func (o *cellOffer) forListing(ctx context.Context) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.listed {
		return o.works
	}
	o.listed = true
	ctx, cancel := context.WithTimeout(ctx, trialPatience)
	defer cancel()
	if id := o.box.latest.Load(); id != nil {
		o.ask(ctx, *id)
	} else {
		o.works = trialHasIPython(ctx, o.box.client, o.box.spec)
	}
	return o.works
}

// review asks a sandbox that has not answered yet, or that may have gained IPython by an install.
func (o *cellOffer) review(ctx context.Context, id string, installed bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	due := o.asked != id || installed && !o.works
	if !o.listed || !due {
		return
	}
	before := o.works
	o.ask(ctx, id)
	if o.works != before {
		o.announce()
	}
}

// ask changes nothing if the sandbox gives no answer.
func (o *cellOffer) ask(ctx context.Context, id string) {
	if found, err := hasIPython(ctx, o.box.client, id); err == nil {
		o.works = found
		o.asked = id
	}
}

func hasIPython(ctx context.Context, c *client.Client, id string) (bool, error) {
	result, err := c.Exec(ctx, id, api.Command{Argv: []string{"python3", "-c", findIPython}, TimeoutSeconds: trialPatience.Seconds()})
	if err != nil {
		return false, err
	}
	if result.Outcome != api.OutcomeExited && result.Outcome != api.OutcomeStartFailed {
		return false, exit.Like(result)
	}
	return exit.StatusOf(result) == 0, nil
}

// trialHasIPython is false too if no sandbox can be made now. The first call of a tool gives the reason.
func trialHasIPython(ctx context.Context, c *client.Client, spec api.Spec) bool {
	trial := api.Spec{
		Profile: spec.Profile, Image: spec.Image, Template: spec.Template, Snapshot: spec.Snapshot,
		Env: spec.Env, Workdir: spec.Workdir, Limits: spec.Limits, User: spec.User,
		Labels: map[string]string{trialLabel: "trial"},
	}
	if spec.Persist != "" {
		if _, err := c.Template(ctx, spec.Persist, client.TemplateOptions{}); err == nil {
			trial.Template, trial.Image, trial.Snapshot = spec.Persist, "", ""
		}
	}
	tether, err := c.CreateTethered(ctx, trial)
	if err != nil {
		return false
	}
	defer tether.Close()
	found, _ := hasIPython(ctx, c, tether.ID)
	_, _ = c.Delete(ctx, tether.ID) // waits until its share of the quota is free
	return found
}
