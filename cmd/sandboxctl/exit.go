package main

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
)

// The exit statuses that are not a program's own.
const (
	statusCheckFailed = 1
	statusOverLimit   = 124
	statusOwnError    = 125
	statusNotStarted  = 127
	statusSignalBase  = 128
)

// exitError ends sandboxctl with a status, after saying each reason on a line of stderr.
type exitError struct {
	status  int
	reasons []string
}

func (e exitError) Error() string { return strings.Join(e.reasons, "; ") }

// report says what a command's error has to say, and returns the exit status.
func report(stderr io.Writer, err error) int {
	if err == nil {
		return 0
	}
	exit, ok := errors.AsType[exitError](err)
	if !ok {
		exit = exitError{statusOwnError, []string{err.Error()}}
	}
	for _, reason := range exit.reasons {
		warn(stderr, "%s", reason)
	}
	return exit.status
}

// failures returns one error that says each of errs on its own line, or nil if all are nil.
func failures(errs []error) error {
	exit := exitError{status: statusOwnError}
	for _, err := range errs {
		if err != nil {
			exit.reasons = append(exit.reasons, err.Error())
		}
	}
	if len(exit.reasons) == 0 {
		return nil
	}
	return exit
}

// exitLike returns the error that ends sandboxctl as the program ended, or nil if there is nothing to tell.
func exitLike(result api.Result) error {
	exit := exitError{status: statusOf(result)}
	if result.Outcome != api.OutcomeExited || result.Message != "" {
		exit.reasons = append(exit.reasons, cmp.Or(result.Message, "the program did not exit by itself")+" ("+string(result.Outcome)+")")
	}
	// Likely causes of a failure. After a success, stderr stays the program's own.
	if exit.status != 0 {
		for _, limit := range result.LimitsHit {
			if limit != api.LimitMemory || result.Outcome != api.OutcomeOOMKilled {
				exit.reasons = append(exit.reasons, "the sandbox hit its "+limit+" limit")
			}
		}
		if denied := slices.Clone(result.DeniedEgress); len(denied) > 0 {
			for i := range denied {
				denied[i] = strings.TrimSuffix(denied[i], ":0") // a name lookup has no port
			}
			exit.reasons = append(exit.reasons, "the sandbox's network refused "+strings.Join(denied, ", "))
		}
	}
	if exit.status == 0 && len(exit.reasons) == 0 {
		return nil
	}
	return exit
}

func statusOf(result api.Result) int {
	switch result.Outcome {
	case api.OutcomeExited:
		if result.ExitCode != nil {
			return *result.ExitCode
		}
	case api.OutcomeSignaled:
		if result.Signal != nil {
			return statusSignalBase + signalNumber(*result.Signal)
		}
	case api.OutcomeOOMKilled:
		return statusSignalBase + int(syscall.SIGKILL)
	case api.OutcomeTimedOut, api.OutcomeCPUExceeded:
		return statusOverLimit
	case api.OutcomeStartFailed:
		return statusNotStarted
	}
	return statusOwnError
}

// signalNumber reads "SIGTERM", and "SIG35" for a signal that has no name.
func signalNumber(name string) int {
	number, _ := strconv.Atoi(strings.TrimPrefix(name, "SIG"))
	return cmp.Or(int(unix.SignalNum(name)), number)
}
