package mcp

import (
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandboxd/sandboxd/api"
)

func reads() *mcp.ToolAnnotations {
	return &mcp.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(false)}
}

// runs annotates a tool that has the sandbox run code, and so reaches as far as its network.
func runs(box *sandbox) *mcp.ToolAnnotations {
	mode := box.spec.Network.Mode
	return &mcp.ToolAnnotations{OpenWorldHint: new(mode != "" && mode != api.NetworkNone)}
}

func addCodeTools(server *mcp.Server, box *sandbox, machine string) {
	addTool(server, box, box.runCommand, &mcp.Tool{
		Name: "run_command", Annotations: runs(box),
		Description: "Run a shell script in the sandbox, and get its output and exit code. Each call has a new shell, " +
			"but files and background processes stay. Long output loses its middle. " + machine,
	})
	addCellTool := func() {
		addTool(server, box, box.runCell, &mcp.Tool{
			Name: cellTool, Annotations: runs(box),
			Description: "Run Python in the sandbox, as a notebook cell. Variables stay between calls. " +
				"You get what it prints, the value of its last expression, and its plots as images.",
		})
	}
	addCellTool()
	box.offer.box = box
	box.offer.announce = addCellTool // the library announces a tool that is added again
	server.AddReceivingMiddleware(box.offer.filter)
}

func addFileTools(server *mcp.Server, box *sandbox) {
	addTool(server, box, box.readFile, &mcp.Tool{
		Name: "read_file", Annotations: reads(),
		Description: "Read a text file or an image in the sandbox. With start_line or line_count, lines come with their numbers. " +
			"Long text comes a page at a time.",
	})
	addTool(server, box, box.writeFile, &mcp.Tool{
		Name: "write_file", Annotations: &mcp.ToolAnnotations{IdempotentHint: true, OpenWorldHint: new(false)},
		Description: "Write a text file in the sandbox, replacing any that is there, and make its parent directories.",
	})
	addTool(server, box, box.editFile, &mcp.Tool{
		Name: "edit_file", Annotations: &mcp.ToolAnnotations{OpenWorldHint: new(false)},
		Description: "Replace an exact piece of text in a file in the sandbox. It must be there just once, unless replace_all is set. " +
			"The rest of the file, its mode and its line endings stay as they are.",
	})
	addTool(server, box, box.listDirectory, &mcp.Tool{
		Name: "list_directory", Annotations: reads(),
		Description: "List one directory in the sandbox, dotfiles included. The names of directories end in a slash.",
	})
	addTool(server, box, box.search, &mcp.Tool{
		Name: "search", Annotations: reads(),
		Description: "Find the lines that match a pattern in the sandbox's files, as PATH:LINE:TEXT. " +
			"It passes over links, and over .git, .venv, __pycache__ and node_modules unless path or glob names them.",
	})
}

func addProcessTools(server *mcp.Server, box *sandbox) {
	addTool(server, box, box.startProcess, &mcp.Tool{
		Name: "start_process", Annotations: runs(box),
		Description: "Start a shell script in the background, such as a server or a long build, and get its process_id. " +
			"It has no timeout, its input stays open, and the last MiB of its output is kept for read_process.",
	})
	addTool(server, box, box.readProcess, &mcp.Tool{
		Name: "read_process", Annotations: reads(),
		Description: "Read a background process's output from an offset on, and learn whether it runs or how it ended.",
	})
	addTool(server, box, box.writeProcess, &mcp.Tool{
		Name: "write_process", Annotations: runs(box),
		Description: "Send text to a background process's standard input.",
	})
	addTool(server, box, box.stopProcess, &mcp.Tool{
		Name: "stop_process", Annotations: &mcp.ToolAnnotations{OpenWorldHint: new(false)},
		Description: "Kill a background process and all that it started, or send it a signal. Its output can still be read.",
	})
	addTool(server, box, box.listProcesses, &mcp.Tool{
		Name: "list_processes", Annotations: reads(),
		Description: "List the background processes, running and ended.",
	})
}
