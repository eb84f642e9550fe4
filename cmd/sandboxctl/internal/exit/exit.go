// Package exit turns how a program or a command ended into an exit status, and the lines that say why.
package exit

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
)

// The exit statuses that are not a program's own.
const (
	CheckFailed = 1
	OverLimit   = 124
	OwnError    = 125
	NotStarted  = 127
	SignalBase  = 128
)

// Error ends sandboxctl with a status, after saying each reason on a line of stderr.
type Error struct {
	Status  int
	Reasons []string
}

func (e Error) Error() string { return strings.Join(e.Reasons, "; ") }

// asError takes an error that names no status for one of sandboxctl's own.
func asError(err error) Error {
	if end, ok := errors.AsType[Error](err); ok {
		return end
	}
	return Error{OwnError, []string{err.Error()}}
}

// Report says what a command's error has to say, and returns the exit status.
func Report(stderr io.Writer, err error) int {
	if err == nil {
		return 0
	}
	end := asError(err)
	for _, reason := range end.Reasons {
		display.Warn(stderr, "%s", reason)
	}
	return end.Status
}

// Failures returns one error that says each of errs on its own line, or nil if all are nil.
func Failures(errs []error) error {
	end := Error{Status: OwnError}
	for _, err := range errs {
		if err != nil {
			end.Reasons = append(end.Reasons, err.Error())
		}
	}
	if len(end.Reasons) == 0 {
		return nil
	}
	return end
}

// Then returns one error that says both, with the status of later. Either may be nil.
func Then(earlier, later error) error {
	if earlier == nil || later == nil {
		return cmp.Or(later, earlier)
	}
	end := asError(later)
	end.Reasons = slices.Concat(asError(earlier).Reasons, end.Reasons)
	return end
}

// Like returns the error that ends sandboxctl as the program ended, or nil if there is nothing to tell.
func Like(result api.Result) error {
	end := Error{Status: StatusOf(result)}
	if result.Outcome != api.OutcomeExited || result.Message != "" {
		end.Reasons = append(end.Reasons, cmp.Or(result.Message, "the program did not exit by itself")+" ("+string(result.Outcome)+")")
	}
	// Likely causes of a failure. After a success, stderr stays the program's own.
	if end.Status != 0 {
		for _, limit := range result.LimitsHit {
			if limit != api.LimitMemory || result.Outcome != api.OutcomeOOMKilled {
				end.Reasons = append(end.Reasons, explainLimit(limit, result.Outcome))
			}
		}
		var denied []string
		for _, where := range result.DeniedEgress {
			denied = append(denied, strings.TrimSuffix(where, ":0")) // a name lookup has no port
		}
		if len(denied) > 0 {
			end.Reasons = append(end.Reasons, "the sandbox's network refused "+strings.Join(denied, ", "))
		}
	}
	if end.Status == 0 && len(end.Reasons) == 0 {
		return nil
	}
	return end
}

func explainLimit(limit string, outcome api.Outcome) string {
	hit := "the sandbox hit its " + limit + " limit"
	switch {
	case limit != api.LimitDisk:
		return hit
	case outcome == api.OutcomeSandboxLost:
		return hit + " (" + string(api.EndDiskExceeded) + "), and its files are gone; write less, or ask for a larger --disk"
	}
	return hit + "; remove some files, or ask for a larger --disk"
}

// StatusOf is the status that stands for how a program ended.
func StatusOf(result api.Result) int {
	switch result.Outcome {
	case api.OutcomeExited:
		if result.ExitCode != nil {
			return *result.ExitCode
		}
	case api.OutcomeSignaled:
		if result.Signal != nil {
			return SignalBase + signalNumber(*result.Signal)
		}
	case api.OutcomeOOMKilled:
		return SignalBase + int(syscall.SIGKILL)
	case api.OutcomeTimedOut, api.OutcomeCPUExceeded:
		return OverLimit
	case api.OutcomeStartFailed:
		return NotStarted
	}
	return OwnError
}

// signalNumber reads "SIGTERM", and "SIG35" for a signal that has no name.
func signalNumber(name string) int {
	number, _ := strconv.Atoi(strings.TrimPrefix(name, "SIG"))
	return cmp.Or(int(unix.SignalNum(name)), number)
}

// LikeCell is Like for a cell. It writes a traceback as Python would, line by line.
func LikeCell(stderr io.Writer, result api.CellResult) error {
	ending := api.Result{Outcome: result.Outcome, ExitCode: result.ExitCode, Signal: result.Signal, DeniedEgress: result.DeniedEgress}
	switch {
	case result.Error == nil:
	case result.Outcome != api.OutcomeExited:
		ending.Message = strings.ReplaceAll(*result.Error, "\n", "; ")
	default:
		for line := range strings.SplitSeq(strings.ReplaceAll(*result.Error, "\t", "    "), "\n") {
			_ = display.Say(stderr, "%s", line)
		}
	}
	return Like(ending)
}
