import { bytes, call, hold, lines, pages } from "./calls.js";
import { cellRequest, commandRequest, output, textOrBytes } from "./commands.js";
import type { CellOptions, Command, CommandOptions, Output } from "./commands.js";
import type { Abortable, Request, Target } from "./connection.js";
import { RequestError, SandboxGoneError, unlessLost } from "./errors.js";
import { Jobs } from "./jobs.js";
import { placeOf, type PlaceOptions } from "./place.js";
import type { DaemonInfo, Drain, Health, LoggedEvent, Pull } from "./reports.js";
import { Sandbox, sandboxPath } from "./sandbox.js";
import { Snapshots } from "./snapshots.js";
import { Templates } from "./templates.js";
import type { CellResult, RunResult, SandboxInfo, Spec } from "./types.js";

export interface ClientOptions extends PlaceOptions {
  /** See only this end user's things, and count against their quota. */
  tenant?: string;
}

export interface CreateOptions extends Abortable {
  /** Whether the sandbox ends with this process. True by default, unless `or_get` is. */
  tether?: boolean;
  /** If a live sandbox has the spec's name, gives that one, as it is. It does not go with a tether. */
  or_get?: boolean;
}

export interface RunOptions extends CommandOptions {
  sandbox?: Spec;
  /** Written before the command starts. */
  files?: { path: string; content: string | Uint8Array; mode?: string }[];
  /** Globs, whose matches come back as `artifacts`. */
  collect?: string[];
}

export interface SandboxFilter extends Abortable {
  /** KEY=VALUE, or KEY for any value. All must match. */
  label?: string[];
  user?: string;
  /** Adds those that have ended. */
  all?: boolean;
}

export interface EventFilter extends Abortable {
  /** Leaves out the events up to and including this `seq`. */
  since?: number;
  /** Waits for more, until the loop is left. */
  follow?: boolean;
  /** If it lists any, all other types are left out. */
  types?: string[];
  sandbox_id?: string;
  limit?: number;
}

function runRequest(command: Command, { files, ...options }: RunOptions): Request {
  const request = commandRequest("/v1/run", command, options);
  const encoded = files?.map(({ content, ...file }) => ({ ...file, ...textOrBytes("content", content) }));
  return { ...request, json: { ...request.json, files: encoded } };
}

/** Talks to one daemon. It holds no connection between calls, sets no timeout, and retries nothing. */
export class Client {
  readonly jobs: Jobs;
  readonly snapshots: Snapshots;
  readonly templates: Templates;
  readonly #target: Target;

  constructor(options: ClientOptions = {}) {
    const { tenant } = options;
    // A user's name that turned out undefined must not open everybody's things.
    if ("tenant" in options && (typeof tenant !== "string" || !/^\S(.*\S)?$/.test(tenant) || /\p{Cc}/u.test(tenant))) {
      throw new RequestError("invalid_request", "a tenant is text that is not empty, with no control character and no space at either end");
    }
    this.#target = { place: placeOf(options), tenant };
    this.jobs = new Jobs(this.#target);
    this.snapshots = new Snapshots(this.#target);
    this.templates = new Templates(this.#target);
  }

  /** Gives a client of the same daemon for one end user. */
  withTenant(tenant: string): Client {
    return new Client({ ...this.#target, tenant });
  }

  /** Makes a sandbox. Unless `tether` is false or `or_get` is true, it cannot outlive this process. */
  async create(spec: Spec = {}, { signal, or_get, tether = !or_get }: CreateOptions = {}): Promise<Sandbox> {
    const request: Request = { method: "POST", path: "/v1/sandboxes", query: { tether, or_get }, json: spec, signal };
    return tether
      ? new Sandbox(this.#target, ...(await hold<SandboxInfo>(this.#target, request)))
      : new Sandbox(this.#target, await call(this.#target, request));
  }

  /**
   * Gives a sandbox that exists, by its id or name. With `live`, one that has ended is a `SandboxGoneError`. That is the
   * default for a name, which stands for a live sandbox, and not for an id, whose record can be read after the end.
   */
  async attach(id: string, { signal, live }: Abortable & { live?: boolean } = {}): Promise<Sandbox> {
    const info = await call<SandboxInfo>(this.#target, { method: "GET", path: sandboxPath(id), signal });
    const mustBeLive = live ?? id !== info.id;
    if (mustBeLive && info.end_reason) {
      throw new SandboxGoneError(`the sandbox ${info.id} has ended (${info.end_reason})`, info.end_reason);
    }
    return new Sandbox(this.#target, info);
  }

  list({ signal, ...query }: SandboxFilter = {}): Promise<SandboxInfo[]> {
    return pages(this.#target, "sandboxes", { path: "/v1/sandboxes", query, signal });
  }

  /** Lists the images on their way from a registry that the caller's sandboxes wait for. */
  async pulls({ signal, ...query }: Abortable & { image?: string } = {}): Promise<Pull[]> {
    return (await call<{ pulls: Pull[] }>(this.#target, { method: "GET", path: "/v1/pulls", query, signal })).pulls;
  }

  /** Gives the daemon's version, the caller's profiles, and what the host can enforce. */
  info({ signal }: Abortable = {}): Promise<DaemonInfo> {
    return call(this.#target, { method: "GET", path: "/v1/info", signal });
  }

  /** Runs the daemon's checks, and with `trial` also a command. An unhealthy daemon is a report, not an error. */
  health({ signal, ...query }: Abortable & { trial?: boolean } = {}): Promise<Health> {
    return call(this.#target, { method: "GET", path: "/v1/health", query, signal });
  }

  /** Makes the daemon refuse new sandboxes and jobs. It is for admins, and can be repeated. */
  drain({ signal }: Abortable = {}): Promise<Drain> {
    return call(this.#target, { method: "POST", path: "/v1/drain", signal });
  }

  undrain({ signal }: Abortable = {}): Promise<Drain> {
    return call(this.#target, { method: "DELETE", path: "/v1/drain", signal });
  }

  /** Gives the daemon's metrics, in Prometheus's text format. */
  async metrics({ signal }: Abortable = {}): Promise<string> {
    return (await bytes(this.#target, { method: "GET", path: "/metrics", signal })).toString();
  }

  /** Gives the OpenAPI document of the daemon's routes. */
  openapi({ signal }: Abortable = {}): Promise<Record<string, unknown>> {
    return call(this.#target, { method: "GET", path: "/openapi.json", signal });
  }

  /** Yields the events that the caller sees, in order. */
  events({ signal, types, ...query }: EventFilter = {}): AsyncGenerator<LoggedEvent, void> {
    return lines(this.#target, { method: "GET", path: "/v1/events", query: { ...query, type: types }, signal });
  }

  /** Runs a command in a new sandbox, which ends with it. */
  async run(command: Command, options: RunOptions = {}): Promise<RunResult> {
    return unlessLost(await call<RunResult>(this.#target, runRequest(command, options)));
  }

  /** Is `run`, with the output yielded as by `Sandbox.stream`. */
  stream(command: Command, options: RunOptions = {}): AsyncGenerator<Output<RunResult>, void> {
    return output(this.#target, runRequest(command, options));
  }

  /** Runs Python in a new sandbox, which ends with it. */
  async cell(content: string, options: CellOptions & { sandbox?: Spec } = {}): Promise<CellResult> {
    return unlessLost(await call<CellResult>(this.#target, cellRequest("/v1/cells", content, options)));
  }
}
