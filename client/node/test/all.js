// One process, so that the files share one sandbox.
import "./commands.js";
import "./connections.js";
import "./daemon.js";
import "./deepagents.js";
import "./files.js";
import "./jobs.js";
import "./kernels.js";
import "./lifecycle.js";
import "./machine.js";
import "./network.js";
import "./saves.js";
import "./set-aside.js";
import "./templates.js";
import "./throughput.js";
