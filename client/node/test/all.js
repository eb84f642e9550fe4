// One process, so that the files share one sandbox.
import "./commands.js";
import "./deepagents.js";
import "./files.js";
import "./jobs.js";
import "./lifecycle.js";
import "./machine.js";
import "./saves.js";
import "./templates.js";
