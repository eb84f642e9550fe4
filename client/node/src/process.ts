import { bytes, call } from "./calls.js";
import { output, textOrBytes, type Output } from "./commands.js";
import { upgrade, type Abortable, type Content, type Target } from "./connection.js";
import { SandboxGoneError } from "./errors.js";
import { handshakeHeaders } from "./frames.js";
import { Terminal } from "./terminal.js";
import type { ProcessInfo, Result } from "./types.js";

/** A command in a sandbox's background. Get one from `Sandbox.start` or `Sandbox.process`. */
export class Process {
  readonly #target: Target;
  readonly #path: string;

  constructor(target: Target, sandboxPath: string, readonly id: string) {
    this.#target = target;
    this.#path = `${sandboxPath}/processes/${encodeURIComponent(id)}`;
  }

  inspect({ signal }: Abortable = {}): Promise<ProcessInfo> {
    return call(this.#target, { method: "GET", path: this.#path, signal });
  }

  /** Yields the output from `offset` on, and follows it unless told not to. Leaving the loop leaves the process running. */
  output({ signal, ...query }: Abortable & { offset?: number; follow?: boolean } = {}): AsyncGenerator<Output, void> {
    return output(this.#target, { method: "GET", path: `${this.#path}/output`, query: { follow: true, ...query }, signal });
  }

  /** Connects to its input and output, and replays the output from `offset` on. The signal bounds only the connecting. */
  async terminal({ signal, ...query }: Abortable & { offset?: number } = {}): Promise<Terminal> {
    const headers = handshakeHeaders();
    return new Terminal(await upgrade(this.#target, { method: "GET", path: `${this.#path}/terminal`, query, headers, signal }));
  }

  /** Waits for the end, and gives the result with the kept output in it. */
  async wait({ signal }: Abortable = {}): Promise<Result> {
    for await (const event of this.output({ signal, offset: Number.MAX_SAFE_INTEGER })) {
      if (event.type === "result") break;
    }
    const { result } = await this.inspect({ signal });
    if (!result) throw new SandboxGoneError("the process ended without a result");
    return result;
  }

  /**
   * Writes to standard input, and with `close` ends it. It waits while the process is not reading. A stream is passed on
   * as it comes, and may be of any size.
   */
  async write(data: Content, { signal, ...rest }: Abortable & { close?: boolean } = {}): Promise<void> {
    const path = `${this.#path}/stdin`;
    if (typeof data === "object" && Symbol.asyncIterator in data) {
      await bytes(this.#target, { method: "PUT", path, query: rest, content: data, signal });
    } else {
      await bytes(this.#target, { method: "POST", path, json: { ...rest, ...textOrBytes("stdin", data) }, signal });
    }
  }

  /** Signals the process's group. */
  async kill(name: NodeJS.Signals = "SIGTERM", { signal }: Abortable = {}): Promise<void> {
    await bytes(this.#target, { method: "POST", path: `${this.#path}/signal`, json: { signal: name }, signal });
  }

  /** Ends all that the command started, and waits for that. */
  cancel({ signal }: Abortable = {}): Promise<ProcessInfo> {
    return call(this.#target, { method: "DELETE", path: this.#path, signal });
  }
}
