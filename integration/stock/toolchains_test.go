//go:build integration

package stock_test

import (
	"testing"

	"github.com/sandboxd/sandboxd/api"
)

const tool = `
echo '{"name": "tool", "version": "1.0.0", "bin": "tool.js"}' >package.json
printf '#!/usr/bin/env node\nconsole.log("ran")\n' >tool.js
`

const installTool = tool + "npm install -g --silent --offline .\n"

func TestAnInstalledCommandRuns(t *testing.T) {
	t.Parallel()
	forTheUser := task{"npm", installTool + "tool; command -v tool", "ran\n/home/sandbox/.local/bin/tool"}

	perform(t, locked(t, toolchains), forTheUser,
		task{"npm with the user's own prefix", "export HOME=$PWD; echo prefix=$PWD/own >.npmrc" + installTool + "own/bin/tool", "ran"},
		task{"npm before anything is installed", "export HOME=$PWD; npm ls -g | grep -o empty", "empty"},
		task{"npx", "export HOME=$PWD" + tool + "npx --offline --yes .", "ran"},
		task{"npm with no home", "HOME=/absent npm prefix -g --cache=cache", "/usr/local"},
		task{"go", `echo 'module greet' >go.mod; echo 'package main; func main() { println("ran") }' >main.go; go install; greet`, "ran"},
	)
	perform(t, machine(t, toolchains, api.UserSandbox), forTheUser)
	perform(t, machine(t, toolchains, api.UserRoot), task{"npm as root", installTool + "tool; command -v tool", "ran\n/usr/local/bin/tool"})
}

func TestSanitizersWorkWithoutDebug(t *testing.T) {
	t.Parallel()
	const clean = "echo 'int main(){return 0;}' >clean.c\n"
	perform(t, locked(t, toolchains),
		task{"address", clean + "gcc -fsanitize=address clean.c; ./a.out", ""},
		task{"options of the user's own", clean + "g++ -fsanitize=address,undefined clean.c; ASAN_OPTIONS=abort_on_error=1 ./a.out", ""},
		task{"leak", clean + "gcc -fsanitize=leak clean.c; ./a.out", ""},
		task{"a fault is still found", `echo 'int main(int n, char **v){char *p = __builtin_malloc(1); return p[n];}' >faulty.c
			gcc -fsanitize=address faulty.c; ./a.out 2>&1 | grep -m1 -o heap-buffer-overflow`, "heap-buffer-overflow"},
	)
}

const extension = `
cat >answer.c <<'END'
#include <Python.h>
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "answer"};
PyMODINIT_FUNC PyInit_answer(void) {
	PyObject *module = PyModule_Create(&definition);
	PyModule_AddIntConstant(module, "value", 42);
	return module;
}
END
echo 'from setuptools import *; setup(name="answer", version="1", ext_modules=[Extension("answer", ["answer.c"])])' >setup.py
printf '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n' >pyproject.toml
`

const cmakeProject = `
printf '#include <cstdio>\nint main() { std::puts("built"); }\n' >main.cpp
printf '%s\n' 'cmake_minimum_required(VERSION 3.20)' 'project(demo CXX)' 'find_package(PkgConfig REQUIRED)' \
	'pkg_check_modules(PYTHON REQUIRED python3)' 'add_executable(demo main.cpp)' >CMakeLists.txt
`

const goServer = `
echo 'module server' >go.mod
echo 'package main; import "net/http"; func main() { println(http.StatusText(200)) }' >main.go
`

func TestNativeCodeBuildsWithNoNetwork(t *testing.T) {
	t.Parallel()
	perform(t, locked(t, toolchains),
		task{"an extension by pip", extension + "pip install -q --no-index .; python3 -c 'import answer; print(answer.value)'", "42"},
		task{"Go compiles none of its standard library", goServer + "go build -x 2>&1 | grep -c '/compile '; ./server", "1\nOK"},
		task{"CMake", cmakeProject + "cmake -B out >log; cmake --build out >log; out/demo", "built"},
	)
}
