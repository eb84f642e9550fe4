// Package e2b drives a daemon through E2B's protocol, by hand and with the real SDKs.
package e2b

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/sandboxd/sandboxd/integration/rig"
)

// Client sends the fields that are set.
type Client struct {
	Listener           *rig.Listener `json:"-"`
	Key, SandboxID     string
	EnvdAccessToken    string
	TrafficAccessToken string
}

// Reply is a whole reply.
type Reply struct {
	Status int
	Body   string
}

func (r Reply) Error() string { return fmt.Sprintf("status %d: %.300s", r.Status, r.Body) }

// Frame wraps a message of a stream.
func Frame(message string) string {
	return string(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message)))) + message
}

// Do fails only if no whole reply comes.
func (c Client) Do(ctx context.Context, method, path, body string) (Reply, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.Listener.URL+path, strings.NewReader(body))
	if err != nil {
		return Reply{}, err
	}
	for name, value := range map[string]string{
		"X-API-Key": c.Key, "E2b-Sandbox-Id": c.SandboxID, "X-Access-Token": c.EnvdAccessToken, "E2B-Traffic-Access-Token": c.TrafficAccessToken,
	} {
		if value != "" {
			request.Header.Set(name, value)
		}
	}
	response, err := c.Listener.Visitor().Do(request)
	if err != nil {
		return Reply{}, err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	return Reply{response.StatusCode, string(content)}, err
}

// Call is Do for a request that must succeed. If it does not, the error is its [Reply].
func (c Client) Call(ctx context.Context, method, path, body string) (string, error) {
	reply, err := c.Do(ctx, method, path, body)
	if err == nil && reply.Status >= http.StatusMultipleChoices {
		err = reply
	}
	return reply.Body, err
}

// Open posts a create or a connect, and returns a client for that sandbox.
func (c Client) Open(ctx context.Context, path, body string) (Client, error) {
	reply, err := c.Call(ctx, "POST", path, body)
	if err == nil {
		err = json.Unmarshal([]byte(reply), &c)
	}
	return c, err
}

// Run returns a script's standard output. An error in the stream is a [Reply] with the status 200.
func (c Client) Run(ctx context.Context, script string) (string, error) {
	quoted, _ := json.Marshal(script)
	request := fmt.Sprintf(`{"process": {"cmd": "/bin/bash", "args": ["-l", "-c", %s]}, "stdin": false}`, quoted)
	frames, err := c.Call(ctx, "POST", "/process.Process/Start", Frame(request))
	var stdout bytes.Buffer
	for rest := []byte(frames); err == nil && len(rest) > 0; {
		end := 5 + binary.BigEndian.Uint32(rest[1:])
		var frame struct {
			Event struct{ Data struct{ Stdout []byte } }
			Error any
		}
		err = json.Unmarshal(rest[5:end], &frame)
		if frame.Error != nil {
			err = Reply{http.StatusOK, string(rest[5:end])}
		}
		stdout.Write(frame.Event.Data.Stdout)
		rest = rest[end:]
	}
	return stdout.String(), err
}
