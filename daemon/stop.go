package daemon

import (
	"context"
	"net/http"
	"sync"
	"time"
)

// stop closes the listeners first, so that under systemd new callers wait for the next daemon.
func (d *daemon) stop(servers []*http.Server) {
	replies, cutOff := context.WithCancel(context.Background())
	defer cutOff()
	var closed sync.WaitGroup
	for _, server := range servers {
		closing := make(chan struct{})
		server.RegisterOnShutdown(func() { close(closing) })
		closed.Go(func() {
			_ = server.Shutdown(replies)
			_ = server.Close()
		})
		<-closing
	}
	d.jobs.Stop()

	if err := d.endSandboxes(context.Background()); err != nil {
		d.Log.Warn(err)
	} else if err := d.engine.Clear(); err != nil {
		d.Log.WithError(err).Warn("cannot tidy the state directory")
	}
	defer time.AfterFunc(replyPatience, cutOff).Stop()
	closed.Wait()
	_ = d.events.Flush() // logs the removals; closing the state reports a failure
	d.Log.Info("stopped")
}
