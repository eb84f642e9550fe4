package containers

import (
	"context"
	"errors"

	"github.com/sandboxd/sandboxd/api"
)

// Findings gathers health checks.
type Findings []api.HealthCheck

// Pass records that all is well.
func (f *Findings) Pass(name, detail string) { f.Add(name, api.HealthOK, detail, "") }

// Warn records something that does not stop the default profile from running.
func (f *Findings) Warn(name, detail, fix string) { f.Add(name, api.HealthWarning, detail, fix) }

// Fail records something that does.
func (f *Findings) Fail(name, detail, fix string) { f.Add(name, api.HealthFailed, detail, fix) }

// Add records a finding of any status.
func (f *Findings) Add(name string, status api.HealthStatus, detail, fix string) {
	*f = append(*f, api.HealthCheck{Name: name, Status: status, Detail: detail, Fix: fix})
}

// Reason puts a failure in words for a person, without its code.
func Reason(err error) string {
	if problem, ok := errors.AsType[*api.Error](err); ok {
		return problem.Detail
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return "no answer in time"
	}
	return err.Error()
}
