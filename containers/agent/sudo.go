package agent

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/sandboxd/sandboxd/api"
)

// sudoPath comes before a real sudo in every usual PATH. That one would drop the variables that name the proxy and its roots.
const sudoPath = "/usr/local/bin/sudo"

// sudoRequest is a command line of sudo's.
type sudoRequest struct {
	user, group, dir    string
	login, shell, keeps bool
	// asks says that it only asks whether sudo would work.
	asks      bool
	variables []string
	command   []string
}

func parseSudo(args []string) (request sudoRequest, err error) {
	flags := pflag.NewFlagSet("sudo", pflag.ContinueOnError)
	flags.SetInterspersed(false)
	flags.StringVarP(&request.user, "user", "u", "root", "run as this user")
	flags.StringVarP(&request.group, "group", "g", "", "run with this group")
	flags.StringVarP(&request.dir, "chdir", "D", "", "run in this directory")
	flags.BoolVarP(&request.login, "login", "i", false, "run in a login shell")
	flags.BoolVarP(&request.shell, "shell", "s", false, "run in a shell")
	kept := flags.StringSliceP("preserve-env", "E", nil, "keep HOME too; the rest is always kept")
	flags.Lookup("preserve-env").NoOptDefVal = "HOME"
	flags.StringP("prompt", "p", "", "has no effect")
	for short, long := range map[string]string{"H": "set-home", "n": "non-interactive", "S": "stdin", "A": "askpass", "P": "preserve-groups"} {
		flags.BoolP(long, short, false, "has no effect")
	}
	for short, long := range map[string]string{"v": "validate", "l": "list", "k": "reset-timestamp", "K": "remove-timestamp", "V": "version"} {
		flags.BoolVarP(&request.asks, long, short, false, "succeeds")
	}
	if err := flags.Parse(args); err != nil {
		return request, err
	}
	request.keeps = slices.Contains(*kept, "HOME") && !flags.Changed("set-home") && !request.login
	request.command = flags.Args()
	for len(request.command) > 0 && isVariable(request.command[0]) {
		request.variables = append(request.variables, request.command[0])
		request.command = request.command[1:]
	}
	if flags.Changed("list") {
		request.command = nil // it is asked about, and not to be run
	}
	return request, nil
}

func isVariable(word string) bool { return strings.Index(word, "=") > 0 && word[0] != '/' }

// Sudo runs a command as scripts expect sudo to. It gains nothing: only root can use it.
func Sudo(args []string) error {
	request, err := parseSudo(args)
	switch {
	case errors.Is(err, pflag.ErrHelp): // which is printed by now
		return nil
	case err != nil:
		return err
	case os.Geteuid() != 0:
		return errors.New("no program can gain privileges in a sandbox; run this command as root instead")
	case request.login || request.shell:
		request.command = inShell(request)
	case len(request.command) == 0 && request.asks:
		return nil
	case len(request.command) == 0:
		return errors.New("usage: sudo [-u USER] [-g GROUP] [-i | -s] [NAME=VALUE]... COMMAND")
	}
	if err := becomeFor(request); err != nil {
		return err
	}
	program, err := exec.LookPath(request.command[0])
	if err != nil {
		return fmt.Errorf("%s: command not found", request.command[0])
	}
	return syscall.Exec(program, request.command, os.Environ())
}

func inShell(request sudoRequest) []string {
	argv := []string{"sh"}
	if _, err := exec.LookPath("bash"); err == nil {
		argv[0] = "bash"
	}
	if request.login {
		argv = append(argv, "-l")
	}
	if len(request.command) == 0 {
		return argv
	}
	return slices.Concat(argv, []string{"-c", `"$@"`, "sudo"}, request.command)
}

// becomeFor gives this process the user, the environment and the directory that the request asks for.
func becomeFor(request sudoRequest) error {
	name := strings.TrimPrefix(request.user, "#")
	if request.group != "" {
		name += ":" + strings.TrimPrefix(request.group, "#")
	}
	user, err := findUser(name)
	if problem, refused := errors.AsType[*api.Error](err); refused {
		return errors.New(problem.Detail)
	}
	variables := []string{"USER=" + user.Name, "LOGNAME=" + user.Name, "SUDO_USER=root", "SUDO_UID=0", "SUDO_GID=0"}
	if !request.keeps {
		variables = append(variables, "HOME="+user.Home)
	}
	for _, variable := range append(variables, request.variables...) {
		name, value, _ := strings.Cut(variable, "=")
		_ = os.Setenv(name, value) // fails only for a name that is empty, or a NUL
	}
	groups := make([]int, len(user.Groups))
	for i, gid := range user.Groups {
		groups[i] = int(gid)
	}
	if err := errors.Join(syscall.Setgroups(groups), syscall.Setgid(int(user.GID)), syscall.Setuid(int(user.UID))); err != nil {
		return err
	}
	if request.login {
		_ = os.Chdir(user.Home) // as a login does, it goes on without one
	}
	if request.dir != "" {
		return os.Chdir(request.dir)
	}
	return nil
}
