//go:build !kube

package main

import "errors"

// runInPod is left out of a host's agent, which TLS would make larger in every sandbox.
func runInPod([]string) error {
	return errors.New("this agent was built without Kubernetes; use the image that scripts/kube/build-image makes")
}
