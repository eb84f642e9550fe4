package commands

import (
	"fmt"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

const maxScriptBytes = 8 << 20

// Check refuses a command that cannot be run, without quoting any of it.
func Check(command api.Command) error {
	switch {
	case (command.Shell == "") == (len(command.Argv) == 0):
		return api.Errorf(api.CodeInvalidRequest, "give exactly one of shell and argv, and not an empty one")
	case command.Stdin != "" && len(command.StdinBase64) > 0:
		return api.Errorf(api.CodeInvalidRequest, "give stdin or stdin_base64, not both")
	case strings.ContainsRune(command.Shell, 0):
		return api.Errorf(api.CodeInvalidRequest, "shell: holds a NUL byte; send binary data as stdin_base64 or as a file")
	case len(command.Shell) > maxScriptBytes:
		return api.TooLarge("shell", int64(len(command.Shell)), maxScriptBytes)
	case len(command.Argv) > 0 && command.Argv[0] == "":
		return api.Errorf(api.CodeInvalidRequest, "argv[0]: must name a program")
	}
	total := 0
	for i, argument := range command.Argv {
		total += len(argument) + 9 // and its NUL and pointer
		if strings.ContainsRune(argument, 0) {
			return api.Errorf(api.CodeInvalidRequest, "argv[%d]: holds a NUL byte", i)
		} else if len(argument) > policy.MaxArgumentBytes {
			return api.TooLarge(fmt.Sprintf("argv[%d]", i), int64(len(argument)), policy.MaxArgumentBytes)
		}
	}
	if total > policy.MaxVectorBytes {
		return api.TooLarge("argv", int64(total), policy.MaxVectorBytes)
	}
	if command.Cwd != "" {
		if err := policy.CheckPath("cwd", command.Cwd); err != nil {
			return err
		}
	}
	return policy.CheckEnv(command.Env)
}

// SendingBytes is the memory that it takes to send a command to its sandbox, beside the command itself.
func SendingBytes(command api.Command) int64 {
	// A script is copied, encoded and framed.
	bytes := int64(5*len(command.Shell) + len(command.Stdin))
	if command.Stdin != "" || len(command.StdinBase64) > 0 {
		bytes += link.StreamBytes // input has a stream of its own
	}
	return bytes
}
