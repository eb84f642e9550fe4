import { bytes, call, pages } from "./calls.js";
import { exchange, type Abortable, type Content, type Target } from "./connection.js";
import type { Snapshot } from "./types.js";

export interface SnapshotOptions extends Abortable {
  /** For admins: whose they are, by name or uid. */
  user?: string;
}

/** Stored snapshots. `Sandbox.snapshot` saves one from a sandbox, and `snapshot` in a spec restores one. */
export class Snapshots {
  readonly #target: Target;

  constructor(target: Target) {
    this.#target = target;
  }

  list({ signal, ...query }: SnapshotOptions & { scheme?: "local-snapshot" | "redis-archive" } = {}): Promise<Snapshot[]> {
    return pages(this.#target, "snapshots", { path: "/v1/snapshots", query, signal });
  }

  /** Streams a snapshot as tar. */
  read(pointer: string, { signal, user }: SnapshotOptions = {}): AsyncGenerator<Buffer, void> {
    return exchange(this.#target, { method: "GET", path: "/v1/snapshots/content", query: { pointer, user }, signal });
  }

  /** Saves a tar, plain or gzipped. */
  write(pointer: string, tar: Content, { signal, user }: SnapshotOptions = {}): Promise<Snapshot> {
    return call(this.#target, { method: "PUT", path: "/v1/snapshots/content", query: { pointer, user }, content: tar, signal });
  }

  async remove(pointer: string, { signal, user }: SnapshotOptions = {}): Promise<void> {
    await bytes(this.#target, { method: "DELETE", path: "/v1/snapshots", query: { pointer, user }, signal });
  }
}
