package containers

import (
	"errors"

	"github.com/sandboxd/sandboxd/api"
)

// An engine's error may be marked with these, beside the [*api.Error] that its caller is shown.
var (
	// ErrRefused marks the failure of a call that the engine did answer.
	ErrRefused = errors.New("the engine refused")
	// ErrDiskFull marks a refusal by an engine whose disk is full.
	ErrDiskFull = errors.New("the engine's disk is full")
	// ErrNoImage means that the engine does not have an image.
	ErrNoImage = errors.New("no such image")
)

// Temporary says whether err is a fault of the engine and not of the call, so that the same call may yet succeed.
func Temporary(err error) bool {
	if errors.Is(err, ErrDiskFull) {
		return true
	}
	answered := errors.Is(err, ErrRefused) || errors.Is(err, ErrNoImage)
	return api.CodeOf(err) == api.CodeEngineUnavailable && !answered
}
