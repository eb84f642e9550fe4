package link

import (
	"context"
	"errors"
	"maps"
	"slices"
)

// Evidence is what an agent sees of a container in which nothing runs, by name. Two are equal if the container is as it was.
type Evidence map[string]string

// Changes names what another sight of the container shows otherwise. It quotes nothing of that, which untrusted code may have shaped.
func (e Evidence) Changes(later Evidence) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(e)) {
		if value, found := later[name]; !found || value != e[name] {
			names = append(names, name)
		}
	}
	if len(e) == 0 || len(later) > len(e) {
		names = append(names, "the kind of evidence")
	}
	return names
}

// Scrub has the agent end every process, and empty all that they could have written to. No other operation may begin meanwhile.
func (c *Client) Scrub(ctx context.Context) (Evidence, error) {
	// The agent waits for the other streams to end, but cannot know of an upload that is on its way on the bypass.
	if !c.bypassing.TryLock() {
		return nil, errors.New("an upload is still under way")
	}
	defer c.bypassing.Unlock()
	return call[Evidence](ctx, c, c.patience(), Request{Op: OpScrub})
}

// Streams counts the streams that one side or both have yet to close.
func (s *Session) Streams() int { return s.mux.NumStreams() }
