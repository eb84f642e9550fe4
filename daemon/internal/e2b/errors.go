package e2b

import (
	"cmp"
	"net/http"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/server"
)

// Codes that only this protocol has.
const (
	codeUnsupported   api.Code = "unimplemented"
	codeExists        api.Code = "already_exists"
	codeTimedOut      api.Code = "deadline_exceeded"
	codeMissed        api.Code = "data_loss"
	codeAlreadyPaused api.Code = "already_paused"
)

var (
	errNoSandbox = api.Errorf(api.CodeSandboxGone, "it has ended, or never existed")
	errPaused    = api.Errorf(api.CodeSandboxGone, "it is paused; connect to it first")
)

func invalid(format string, args ...any) error {
	return api.Errorf(api.CodeInvalidRequest, format, args...)
}

func unsupported(format string, args ...any) error {
	return withStatus(http.StatusNotImplemented, api.Errorf(codeUnsupported, format, args...))
}

func withStatus(status int, problem *api.Error) *api.Error {
	problem.Status = status
	return problem
}

type errorBody struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

// message has, for a sandbox that is not running, the very words that the SDKs look for.
func message(problem *api.Error) string {
	if problem.Code == api.CodeSandboxGone {
		return "a running sandbox was not found: " + problem.Detail
	}
	return problem.Detail
}

func sendError(x server.Exchange, status int, problem *api.Error) error {
	if x.Begun() {
		panic(http.ErrAbortHandler) // part of the bytes has gone out, and only a broken connection can say so
	}
	return x.Send(status, errorBody{status, message(problem)})
}

func failControl(x server.Exchange, problem *api.Error) error {
	// The SDKs take 404 for a missing sandbox and 409 for one that is paused already, and show neither's message.
	statuses := map[api.Code]int{
		api.CodeSandboxGone: http.StatusNotFound, api.CodeConflict: http.StatusBadRequest, api.CodeImageNotFound: http.StatusBadRequest,
	}
	return sendError(x, cmp.Or(statuses[problem.Code], problem.Status), problem)
}

func failInside(x server.Exchange, problem *api.Error) error {
	if problem.Code == api.CodeSandboxGone {
		return sendError(x, http.StatusBadGateway, problem)
	}
	return sendError(x, problem.Status, problem)
}

func failInterpreter(x server.Exchange, problem *api.Error) error {
	if x.Header().Get("Content-Type") != api.NDJSON {
		return failInside(x, problem)
	}
	return x.Line(cellError{Type: "error", Name: "SandboxError", Value: message(problem)})
}

type connectError struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// forConnect returns an error as the Connect protocol has it, and the status of a unary reply.
func forConnect(problem *api.Error) (connectError, int) {
	code, status := "internal", http.StatusInternalServerError
	switch problem.Code {
	case api.CodeInvalidRequest, api.CodeInvalidPath, api.CodeIsDirectory, api.CodeNotRegularFile, api.CodeTooLarge:
		code, status = "invalid_argument", http.StatusBadRequest
	case api.CodeConflict, api.CodeUnenforceable, api.CodeNoSpace: // to the SDKs, resource_exhausted is a rate limit
		code, status = "failed_precondition", http.StatusBadRequest
	case api.CodeNotFound, api.CodeFileNotFound:
		code, status = "not_found", http.StatusNotFound
	case api.CodeForbidden, api.CodePermissionDenied:
		code, status = "permission_denied", http.StatusForbidden
	case api.CodeQuotaExceeded:
		code, status = "resource_exhausted", http.StatusTooManyRequests
	case api.CodeSandboxGone, api.CodeEngineUnavailable, api.CodeStoreUnavailable, api.CodeDraining:
		code, status = "unavailable", http.StatusServiceUnavailable
	case api.CodeUnauthenticated, codeUnsupported, codeExists, codeTimedOut, codeMissed:
		code, status = string(problem.Code), problem.Status
	}
	return connectError{code, message(problem)}, status
}

func failUnary(x server.Exchange, problem *api.Error) error {
	if problem.Code == api.CodeSandboxGone || x.Begun() {
		return failInside(x, problem)
	}
	body, status := forConnect(problem)
	return x.Send(status, body)
}

// failStream puts an error in the last frame, the only place where the SDKs read its message.
func failStream(x server.Exchange, problem *api.Error) error {
	if !x.Begun() && (problem.Code == api.CodeSandboxGone || problem.Code == api.CodeUnauthenticated) {
		return failUnary(x, problem)
	}
	body, _ := forConnect(problem)
	return writeFrame(x, flagEnd, map[string]connectError{"error": body})
}
