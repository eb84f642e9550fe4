package api

import (
	"errors"
	"fmt"
	"strings"
)

// Code is the stable name of an error.
type Code string

// The error codes.
const (
	CodeInvalidRequest    Code = "invalid_request"
	CodeInvalidPath       Code = "invalid_path"
	CodeIsDirectory       Code = "is_directory"
	CodeNotRegularFile    Code = "not_regular_file"
	CodeInvalidArchive    Code = "invalid_archive"
	CodeUnenforceable     Code = "unenforceable"
	CodeUnauthenticated   Code = "unauthenticated"
	CodeForbidden         Code = "forbidden"
	CodePermissionDenied  Code = "permission_denied"
	CodeNotFound          Code = "not_found"
	CodeFileNotFound      Code = "file_not_found"
	CodeSnapshotNotFound  Code = "snapshot_not_found"
	CodeTemplateNotFound  Code = "template_not_found"
	CodeImageNotFound     Code = "image_not_found"
	CodeConflict          Code = "conflict"
	CodeSandboxGone       Code = "sandbox_gone"
	CodeTooLarge          Code = "too_large"
	CodeNoSpace           Code = "no_space"
	CodeQuotaExceeded     Code = "quota_exceeded"
	CodeEngineUnavailable Code = "engine_unavailable"
	CodeStoreUnavailable  Code = "store_unavailable"
	CodeDraining          Code = "draining"
	CodeAttestationFailed Code = "attestation_failed"
	CodeInternal          Code = "internal"
)

// Status returns the HTTP status that goes with the code.
func (c Code) Status() int {
	// Numbers, because importing net/http would link it into every sandbox's agent.
	switch c {
	case CodeInvalidRequest, CodeInvalidPath, CodeIsDirectory, CodeNotRegularFile:
		return 400
	case CodeInvalidArchive, CodeUnenforceable:
		return 422
	case CodeUnauthenticated:
		return 401
	case CodeForbidden, CodePermissionDenied:
		return 403
	case CodeNotFound, CodeFileNotFound, CodeSnapshotNotFound, CodeTemplateNotFound, CodeImageNotFound:
		return 404
	case CodeConflict:
		return 409
	case CodeSandboxGone:
		return 410
	case CodeTooLarge:
		return 413
	case CodeNoSpace:
		return 507
	case CodeQuotaExceeded:
		return 429
	case CodeEngineUnavailable, CodeStoreUnavailable, CodeDraining:
		return 503
	default:
		return 500
	}
}

// Error says that the daemon refused or failed. A program that fails is a
// [Result], not an Error. It travels as application/problem+json.
type Error struct {
	Status     int       `json:"status"`
	Title      string    `json:"title"`
	Code       Code      `json:"code"`
	Detail     string    `json:"detail" doc:"What went wrong and what to do."`
	Retryable  bool      `json:"retryable" doc:"Whether the same request may succeed later."`
	EndReason  EndReason `json:"end_reason,omitempty" doc:"With sandbox_gone."`
	EndDetail  string    `json:"end_detail,omitempty" doc:"With sandbox_gone, if more is known of the end."`
	SizeBytes  int64     `json:"size_bytes,omitempty" doc:"With too_large: the size, or as much of it as was seen."`
	LimitBytes int64     `json:"limit_bytes,omitempty" doc:"With too_large."`
}

func (e *Error) Error() string { return e.Detail + " (" + string(e.Code) + ")" }

// Errorf returns an Error with the status and retry advice of its code.
func Errorf(code Code, format string, args ...any) *Error {
	status := code.Status()
	return &Error{
		Status:    status,
		Title:     strings.ReplaceAll(string(code), "_", " "),
		Code:      code,
		Detail:    fmt.Sprintf(format, args...),
		Retryable: status == 429 || status == 503,
	}
}

// TooLarge returns the too_large error for what.
func TooLarge(what string, sizeBytes, limitBytes int64) *Error {
	err := Errorf(CodeTooLarge, "%s is too large: %d bytes against a limit of %d", what, sizeBytes, limitBytes)
	err.SizeBytes, err.LimitBytes = sizeBytes, limitBytes
	return err
}

// CodeOf returns the code of the Error in err's chain, or "" if there is none.
func CodeOf(err error) Code {
	if problem, ok := errors.AsType[*Error](err); ok {
		return problem.Code
	}
	return ""
}
