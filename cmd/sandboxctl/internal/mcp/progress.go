package mcp

import (
	"context"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
)

const progressInterval = time.Second

// reportProgress tells a client that asked for it how long its call has run, so that it goes on waiting.
// None is sent once stop has returned.
func reportProgress(ctx context.Context, request *mcp.CallToolRequest) (stop func()) {
	token := request.Params.GetProgressToken()
	if token == nil {
		return func() {}
	}
	began := time.Now()
	done := make(chan struct{})
	var reporter sync.WaitGroup
	reporter.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(progressInterval):
			}
			elapsed := time.Since(began)
			// A connection that is broken fails the reply too.
			_ = request.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{
				ProgressToken: token, Progress: elapsed.Seconds(), Message: "running for " + display.Span(elapsed),
			})
		}
	})
	return func() {
		close(done)
		reporter.Wait()
	}
}
