package docker

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/registry"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
)

// settleTime is how long Docker may take to name an image whose pull was cut off at its very end.
const settleTime = time.Second

// PullImage is part of [containers.Engine]. Docker gives a pull up when its caller hangs up.
func (e *Engine) PullImage(ctx context.Context, pull containers.Pull) (containers.Pulled, error) {
	docker, err := e.connect(ctx)
	if err != nil {
		return containers.Pulled{}, err
	}
	before, err := docker.imageSizes(ctx)
	if err != nil {
		return containers.Pulled{}, e.failed(docker, "list images", err)
	}

	layers := layers{}
	err = docker.pull(ctx, pull, layers)
	cutOff := err != nil && ctx.Err() != nil
	switch {
	case cutOff && layers.downloading():
		return containers.Pulled{}, ctx.Err()
	case cutOff:
		time.Sleep(settleTime)
	case err != nil:
		return containers.Pulled{}, pullFailure(pull, err)
	}
	found, err := e.FindImage(context.WithoutCancel(ctx), pull.Name)
	switch {
	case err != nil && cutOff:
		return containers.Pulled{}, ctx.Err()
	case errors.Is(err, containers.ErrNoImage):
		return containers.Pulled{}, pullFailure(pull, errors.New("the pull ended with no image"))
	case err != nil:
		return containers.Pulled{}, err
	}
	// With containerd's store, only the list counts the unpacked layers. Without it, the packed size has to do.
	after, _ := docker.imageSizes(context.WithoutCancel(ctx))
	found.SizeBytes = max(found.SizeBytes, after[found.ID])
	_, had := before[found.ID]
	return containers.Pulled{Image: found, New: !had}, nil
}

// imageSizes has every image on the host, by its id.
func (c *connection) imageSizes(ctx context.Context) (map[string]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	list, err := c.ImageList(ctx, image.ListOptions{All: true})
	sizes := map[string]int64{}
	for _, summary := range list {
		sizes[summary.ID] = summary.Size
	}
	return sizes, err
}

func (c *connection) pull(ctx context.Context, pull containers.Pull, layers layers) (err error) {
	var options image.PullOptions
	if login := pull.Login; login != nil {
		options.RegistryAuth, err = registry.EncodeAuthConfig(registry.AuthConfig{Username: login.Username, Password: login.Password()})
		if err != nil {
			return err
		}
	}
	stream, err := c.ImagePull(ctx, pull.Name, options)
	if err != nil {
		return err
	}
	defer stream.Close()
	messages := json.NewDecoder(stream)
	for {
		var message pullMessage
		if err := messages.Decode(&message); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if message.ErrorDetail != nil {
			return errors.New(message.ErrorDetail.Message)
		}
		if layers.note(message) {
			pull.Report(layers.progress())
		}
	}
}

// pullFailure quotes Docker, which quotes the registry, which may quote what it was sent.
func pullFailure(pull containers.Pull, err error) error {
	reason := strings.TrimPrefix(err.Error(), "Error response from daemon: ")
	if login := pull.Login; login != nil {
		basic := base64.StdEncoding.EncodeToString([]byte(login.Username + ":" + login.Password()))
		// Docker quotes a body that it cannot parse as Go would.
		quoted := strings.Trim(fmt.Sprintf("%q", login.Password()), `"`)
		const hidden = "[hidden]"
		reason = strings.NewReplacer(basic, hidden, quoted, hidden, login.Password(), hidden).Replace(reason)
	}
	problem := api.Errorf(api.CodeEngineUnavailable,
		"the image %s is not on this host and could not be pulled (%.500s); check the daemon's registries, or pull or load it with docker", pull.Name, reason)
	if errdefs.IsNotFound(err) {
		problem = api.Errorf(api.CodeImageNotFound,
			"image: the registry does not have %s, or does not show it to this daemon (%.500s); check the name and the tag", pull.Name, reason)
	}
	return fmt.Errorf("%w: %w", containers.ErrNoImage, problem)
}

// pullMessage is one line of Docker's account of a pull. Its status is the only sign of a layer's step.
type pullMessage struct {
	ID, Status     string
	ProgressDetail struct{ Current, Total int64 }
	ErrorDetail    *struct{ Message string }
}

// layers are those that a pull has to fetch, by their ids.
type layers map[string]layer

type layer struct {
	bytes, totalBytes int64
	downloaded, done  bool
}

// note says whether the message was about a layer's work.
func (l layers) note(message pullMessage) bool {
	state := l[message.ID]
	switch message.Status {
	case "Pulling fs layer":
	case "Downloading":
		state.bytes = message.ProgressDetail.Current
		state.totalBytes = max(message.ProgressDetail.Total, state.bytes)
	case "Download complete", "Extracting", "Pull complete":
		if _, known := l[message.ID]; !known {
			return false // with containerd's store, the manifest and the configuration
		}
		state.bytes = state.totalBytes
		state.downloaded = true
		state.done = state.done || message.Status == "Pull complete"
	case "Already exists":
		delete(l, message.ID)
		return true
	default:
		return false
	}
	l[message.ID] = state
	return true
}

func (l layers) downloading() bool {
	for _, state := range l {
		if !state.downloaded {
			return true
		}
	}
	return false
}

func (l layers) progress() containers.PullProgress {
	sum := containers.PullProgress{Layers: len(l)}
	for _, state := range l {
		sum.DownloadedBytes += state.bytes
		sum.TotalBytes += state.totalBytes
		if state.done {
			sum.LayersDone++
		}
	}
	return sum
}
