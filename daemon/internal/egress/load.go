package egress

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

const (
	// loadPatience is how long a connection waits for a place, and how long for memory.
	loadPatience = time.Minute
	// memoryRetry is how often it asks for memory meanwhile.
	memoryRetry = 250 * time.Millisecond

	// connectionBytes is what a connection takes, beside what the link counts: a buffer for each
	// direction and one for a frame, a hello or a head twice over, a lookup, and its goroutines.
	connectionBytes = 3*link.ChunkBytes + 2*maxHelloBytes + 128<<10
	// proxyBytes is what it takes to read a request to the proxy.
	proxyBytes = 2 * maxHelloBytes
	// forwarderBytes is what it takes in addition once the daemon reads its requests: TLS to
	// the sandbox, and TLS with buffers to the host, on one connection in use and two idle ones.
	forwarderBytes = 512 << 10
	// maxReplyHeadBytes is as much as browsers take.
	maxReplyHeadBytes = 256 << 10
	// usualHeadBytes of a parsed head are within those figures. A larger one is counted by itself.
	usualHeadBytes = 32 << 10
	// fieldBytes is what one line of a head takes in a map, beside its text.
	fieldBytes = 128
)

// overload is a refusal for want of room, which says nothing about the policy.
type overload string

func (o overload) Error() string { return string(o) }

const errNoMemory = overload("the daemon has no memory left for this sandbox's owner; try again later")

func isOverload(err error) bool {
	_, found := errors.AsType[overload](err)
	return found
}

// awaitPlace takes one of the sandbox's places, in turn. ctx is the asker's.
func (o *outbound) awaitPlace(ctx context.Context) error {
	select {
	case o.gate.places <- struct{}{}:
		context.AfterFunc(o.revoked, func() { <-o.gate.places })
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-o.revoked.Done():
		return o.failed("", nil) // it names the cause itself
	case <-time.After(loadPatience):
		full := overload(fmt.Sprintf("the sandbox holds %d connections, and none ended within %s; try again later", MaxConnections, loadPatience))
		return o.failed(string(full), full)
	}
}

// awaitMemory counts bytes against the sandbox's owner for as long as the stream lasts.
func (g *Gate) awaitMemory(stream *link.Stream, bytes int64) error {
	deadline := time.Now().Add(loadPatience)
	for stream.Reserve(bytes) != nil {
		if !time.Now().Before(deadline) {
			return errNoMemory
		}
		select {
		case <-time.After(memoryRetry):
		case <-stream.Closed():
			return errNoMemory
		case <-g.ctx.Done():
			return g.ctx.Err()
		}
	}
	return nil
}

func giveBack(stream *link.Stream, bytes int64) {
	_ = stream.Reserve(-bytes) // only growth is refused
}

// noteOverload records that an allowed connection was not made, as a failure of the network is recorded.
func (g *Gate) noteOverload(target policy.Target, err error) {
	if isOverload(err) {
		g.noteFailure(target, err.Error())
	}
}

// headBytes is what a parsed head takes, with the copy that is passed on.
func headBytes(header http.Header) (bytes int64) {
	for name, values := range header {
		for _, value := range values {
			bytes += 2*fieldBytes + int64(len(name)+len(value))
		}
	}
	return bytes
}
