package service_test

import (
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
	"github.com/sandboxd/sandboxd/daemon/internal/service/servicetest"
)

func TestSmoke(t *testing.T) {
	servicetest.Simulate(t, "", func(t *testing.T, d *servicetest.Daemon) {
		d.As(policy.User(5), func(call *service.Call) {
			result, err := call.Run(t.Context(), api.Run{Command: api.Command{Shell: "echo hi"}}, nil)
			if err != nil || result.Stdout != "hi\n" {
				t.Errorf("Run() = %+v, %v", result, err)
			}
		})
	})
}
