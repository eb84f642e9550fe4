package cells

import (
	_ "embed"
	"strconv"
)

var (
	//go:embed python/sandboxd_outputs.py
	outputsSource string
	//go:embed python/sandboxd_shell.py
	shellSource string
	//go:embed python/sandboxd_loop.py
	loopSource string
	//go:embed python/sandboxd_kernel.py
	kernelSource string
)

// kernelModules returns each module's name and size as arguments for boot.py, and their text. Each imports only earlier ones.
func kernelModules() (arguments []string, source string) {
	for _, module := range []struct{ name, source string }{
		{"sandboxd_outputs", outputsSource},
		{"sandboxd_shell", shellSource},
		{"sandboxd_loop", loopSource},
		{"sandboxd_kernel", kernelSource},
	} {
		arguments = append(arguments, module.name, strconv.Itoa(len(module.source)))
		source += module.source
	}
	return arguments, source
}
