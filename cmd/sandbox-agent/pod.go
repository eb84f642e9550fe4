//go:build kube

package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sandboxd/sandboxd/containers/agent"
	"github.com/sandboxd/sandboxd/containers/pod"
)

// daemonPatience ends a pod whose daemon died before it could connect.
const daemonPatience = 2 * time.Minute

func runInPod(args []string) error {
	if slices.Equal(args, []string{"install"}) {
		return pod.Install()
	}
	program := os.Args[0]
	return run(agent.Site{Program: program, Dir: filepath.Dir(program), MountsNetworkFiles: true, Connect: awaitDaemon}, args)
}

func awaitDaemon() (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), daemonPatience)
	defer cancel()
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	listener, err := config.Listen(ctx, "tcp", fmt.Sprint(":", pod.Port))
	if err != nil {
		return nil, err
	}
	return pod.Accept(ctx, listener, os.Getenv(pod.PinVariable), os.Getenv(pod.TokenVariable))
}
