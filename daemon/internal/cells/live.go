package cells

import (
	"sync"

	"github.com/sandboxd/sandboxd/api"
)

// Live asks for a cell's outputs as they come. Its functions may block without holding up the kernel.
type Live struct {
	// Begin is called before the first Show, once the cell can no longer be refused.
	Begin func()
	Show  func(api.CellOutput)
}

// follow passes on outputs until the function that it returns is called.
func (l *Live) follow(t *transcript) (finish func()) {
	t.outputs.takeUnsent()
	finished := make(chan struct{})
	var following sync.WaitGroup
	following.Go(func() {
		select {
		case <-t.begun:
		case <-finished:
			if !isClosed(t.begun) {
				return
			}
		}
		l.Begin()
		for last := false; !last; {
			select {
			case <-t.outputs.added:
			case <-finished:
				last = true
			}
			for _, output := range t.outputs.takeUnsent() {
				l.Show(output)
			}
		}
	})
	return func() {
		close(finished)
		following.Wait()
	}
}
