import { bytes, call, lines, pages } from "./calls.js";
import { exchange, type Abortable, type Content, type Request, type Target } from "./connection.js";
import type { Change, Entry } from "./types.js";

export interface FileOptions extends Abortable {
  /** In a root sandbox, whose rights to use: a name or a uid, and optionally :GROUP. */
  user?: string;
}

export interface ReadOptions extends FileOptions {
  /** Refuses a larger file before any of it is sent. */
  max_bytes?: number;
  /** Refuses a file whose real location is outside this directory. */
  beneath?: string;
}

/** A sparse file costs its sandbox nothing, and could otherwise fill this process's memory. */
const defaultMaxBytes = 256 << 20;

/** Each page walks the directory again, so ask for the largest. */
const pageLimit = 100_000;

/** A sandbox's files. A relative path starts at its working directory. */
export class Files {
  readonly #target: Target;
  readonly #base: string;

  constructor(target: Target, sandboxPath: string) {
    this.#target = target;
    this.#base = sandboxPath;
  }

  #request(method: Request["method"], route: string, path: string, { signal, ...query }: FileOptions): Request {
    return { method, path: `${this.#base}/${route}`, query: { ...query, path }, signal };
  }

  /** Reads a whole file, of up to 256 MiB unless `max_bytes` is given. */
  read(path: string, options: ReadOptions = {}): Promise<Buffer> {
    const bounded = { ...options, max_bytes: options.max_bytes ?? defaultMaxBytes };
    return bytes(this.#target, this.#request("GET", "files", path, bounded));
  }

  /** Reads a file of any size, piece by piece. */
  stream(path: string, options: ReadOptions = {}): AsyncGenerator<Buffer, void> {
    return exchange(this.#target, this.#request("GET", "files", path, options));
  }

  /** Replaces a file atomically, and makes its parents. `mode` is octal text, such as "0755". */
  write(path: string, content: Content, options: FileOptions & { mode?: string } = {}): Promise<Entry> {
    return call(this.#target, { ...this.#request("PUT", "files", path, options), content });
  }

  async remove(path: string, options: FileOptions & { recursive?: boolean } = {}): Promise<void> {
    await bytes(this.#target, this.#request("DELETE", "files", path, options));
  }

  /** Gives a path another name, and makes that one's parents. A file that is there is replaced. */
  move(from: string, to: string, { signal, user }: FileOptions = {}): Promise<Entry> {
    return call(this.#target, { method: "POST", path: `${this.#base}/move`, query: { user }, json: { from, to }, signal });
  }

  /** Makes sure that a directory and its parents exist. `mode` is octal text, such as "0700". */
  mkdir(path: string, { signal, user, ...rest }: FileOptions & { mode?: string } = {}): Promise<Entry> {
    return call(this.#target, { method: "POST", path: `${this.#base}/mkdir`, query: { user }, json: { ...rest, path }, signal });
  }

  /** Yields a change of the type "ready", and from then on each one in a directory, until that goes or the loop is left. */
  watch(path = ".", options: FileOptions & { recursive?: boolean } = {}): AsyncGenerator<Change, void> {
    return lines(this.#target, this.#request("GET", "watch", path, options));
  }

  stat(path: string, options: FileOptions = {}): Promise<Entry> {
    return call(this.#target, this.#request("GET", "stat", path, options));
  }

  list(path = ".", { signal, user }: FileOptions = {}): Promise<Entry[]> {
    return pages(this.#target, "entries", { path: `${this.#base}/list`, query: { path, user, limit: pageLimit }, signal });
  }

  glob(pattern: string, { signal, user }: FileOptions = {}): Promise<Entry[]> {
    return pages(this.#target, "entries", { path: `${this.#base}/glob`, query: { pattern, user, limit: pageLimit }, signal });
  }

  /** Streams a directory's contents as tar. The sandbox chooses what is in it, links included. */
  readArchive(path = ".", options: FileOptions = {}): AsyncGenerator<Buffer, void> {
    return exchange(this.#target, this.#request("GET", "archive", path, options));
  }

  /** Unpacks a tar, plain or gzipped, into a directory, which it makes if need be. */
  writeArchive(path: string, tar: Content, options: FileOptions = {}): Promise<{ entries: number; skipped: string[] }> {
    return call(this.#target, { ...this.#request("PUT", "archive", path, options), content: tar });
  }
}
