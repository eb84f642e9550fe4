import { bytes, call, pages } from "./calls.js";
import { exchange, type Abortable, type Target } from "./connection.js";
import type { Job, JobSpec, Kind } from "./types.js";

export interface JobFilter extends Abortable {
  /** KEY=VALUE, or KEY for any value. All must match. */
  label?: string[];
  user?: string;
  kind?: string;
  state?: Job["state"];
}

function jobPath(id: string, rest = ""): string {
  return `/v1/jobs/${encodeURIComponent(id)}${rest}`;
}

/** Jobs of the kinds that the operator has defined. A job's name serves as its id. */
export class Jobs {
  readonly #target: Target;

  constructor(target: Target) {
    this.#target = target;
  }

  kinds({ signal }: Abortable = {}): Promise<Kind[]> {
    return pages(this.#target, "kinds", { path: "/v1/kinds", signal });
  }

  submit(spec: JobSpec, { signal }: Abortable = {}): Promise<Job> {
    return call(this.#target, { method: "POST", path: "/v1/jobs", json: spec, signal });
  }

  get(id: string, { signal }: Abortable = {}): Promise<Job> {
    return call(this.#target, { method: "GET", path: jobPath(id), signal });
  }

  list({ signal, ...query }: JobFilter = {}): Promise<Job[]> {
    return pages(this.#target, "jobs", { path: "/v1/jobs", query, signal });
  }

  /** Yields the log from `offset` on, and with `follow` until the job has finished. */
  log(id: string, { signal, ...query }: Abortable & { offset?: number; follow?: boolean } = {}): AsyncGenerator<Buffer, void> {
    return exchange(this.#target, { method: "GET", path: jobPath(id, "/log"), query, signal });
  }

  /** Gives the job once it has finished. Aborting does not cancel it. */
  async wait(id: string, { signal }: Abortable = {}): Promise<Job> {
    const query = { follow: true, offset: Number.MAX_SAFE_INTEGER };
    await bytes(this.#target, { method: "GET", path: jobPath(id, "/log"), query, signal });
    return this.get(id, { signal });
  }

  /** Ends a job, and waits for that. One that has finished stays as it is. */
  cancel(id: string, { signal }: Abortable = {}): Promise<Job> {
    return call(this.#target, { method: "POST", path: jobPath(id, "/cancel"), signal });
  }
}
