import type net from "node:net";

import { bytes, call, lines, pages } from "./calls.js";
import { cellRequest, commandRequest, output, type CellOptions, type Command, type CommandOptions, type Output } from "./commands.js";
import { upgrade, type Abortable, type Target } from "./connection.js";
import { destroy } from "./ending.js";
import { ConnectionLostError, unlessLost, UnreachableError } from "./errors.js";
import { Files, type FileOptions } from "./files.js";
import { Process } from "./process.js";
import type { Preview } from "./reports.js";
import type { Attestation, Cleanup, Kernel, KernelResult, ProcessInfo, Result, SandboxInfo, Snapshot, Spec, StreamedOutput, Template } from "./types.js";

export interface ProcessOptions extends CommandOptions {
  tty?: boolean;
  rows?: number;
  cols?: number;
  /** Gives it to the first caller that follows its output or connects to it, and cancels it when that one leaves. */
  tether?: boolean;
}

export interface KernelOptions extends Abortable {
  /** Which of the sandbox's kernels is meant, "default" by default. A cell with a new name starts a new one. */
  kernel?: string;
}

/** A cell's outputs as they come, and last of all its result. */
export type CellEvent = { type: "output"; output: StreamedOutput } | { type: "result"; result: KernelResult };

export function sandboxPath(id: string): string {
  return `/v1/sandboxes/${encodeURIComponent(id)}`;
}

/** One sandbox. Get it from `Client.create` or `Client.attach`. Its calls may overlap. */
export class Sandbox implements AsyncDisposable {
  readonly id: string;
  readonly files: Files;
  readonly #target: Target;
  readonly #path: string;
  readonly #cutTether: (() => void) | undefined;

  constructor(
    target: Target,
    /** The sandbox as it was when this object was made. */
    readonly info: SandboxInfo,
    cutTether?: () => void,
  ) {
    this.id = info.id;
    this.#target = target;
    this.#path = sandboxPath(info.id);
    this.#cutTether = cutTether;
    this.files = new Files(target, this.#path);
  }

  /** Runs a command. One that fails, times out or is killed is a result. */
  async exec(command: Command, options: CommandOptions = {}): Promise<Result> {
    return unlessLost(await call<Result>(this.#target, commandRequest(`${this.#path}/exec`, command, options)));
  }

  /** Runs a command once the loop begins, and yields all of its output. Leaving the loop cancels it. */
  stream(command: Command, options: CommandOptions = {}): AsyncGenerator<Output, void> {
    return output(this.#target, commandRequest(`${this.#path}/exec`, command, options));
  }

  /** Starts a command in the background. Its standard input stays open, unless `stdin` is given. */
  async start(command: Command, options: ProcessOptions = {}): Promise<Process> {
    const { id } = await call<ProcessInfo>(this.#target, commandRequest(`${this.#path}/processes`, command, options));
    return this.process(id);
  }

  process(id: string): Process {
    return new Process(this.#target, this.#path, id);
  }

  processes({ signal }: Abortable = {}): Promise<ProcessInfo[]> {
    return pages(this.#target, "processes", { path: `${this.#path}/processes`, signal });
  }

  /**
   * Connects to a TCP port on the sandbox's loopback, whatever its network. The signal bounds only the connecting. As with
   * any socket, set `allowHalfOpen` to write on after the other side has ended.
   */
  connect(port: number, { signal }: Abortable = {}): Promise<net.Socket> {
    const path = `${this.#path}/ports/${encodeURIComponent(port)}`;
    return upgrade(this.#target, { method: "GET", path, headers: { Upgrade: "tcp" }, signal });
  }

  /** Makes a secret URL by which a browser reaches a port. It lasts an hour by default. */
  createPreview(port: number, { signal, ...rest }: Abortable & { ttl_seconds?: number } = {}): Promise<Preview> {
    return call(this.#target, { method: "POST", path: `${this.#path}/previews`, json: { ...rest, port }, signal });
  }

  previews({ signal }: Abortable = {}): Promise<Preview[]> {
    return pages(this.#target, "previews", { path: `${this.#path}/previews`, signal });
  }

  /** Revokes a preview, and ends the connections that came through it. */
  async deletePreview(id: string, { signal }: Abortable = {}): Promise<void> {
    await bytes(this.#target, { method: "DELETE", path: `${this.#path}/previews/${encodeURIComponent(id)}`, signal });
  }

  /** Runs Python in one of the sandbox's kernels, which keeps its variables between cells. Aborting interrupts the cell. */
  async cell(content: string, options: CellOptions & KernelOptions = {}): Promise<KernelResult> {
    return unlessLost(await call<KernelResult>(this.#target, cellRequest(`${this.#path}/cells`, content, options)));
  }

  /** Runs a cell once the loop begins, and yields each output as it comes. Leaving the loop interrupts it. */
  async *streamCell(content: string, options: CellOptions & KernelOptions = {}): AsyncGenerator<CellEvent, void> {
    const request = cellRequest(`${this.#path}/cells`, content, options);
    for await (const { output, result } of lines<{ output?: StreamedOutput; result?: KernelResult }>(this.#target, request)) {
      if (result) {
        yield { type: "result", result: unlessLost(result) };
        return;
      }
      if (output) yield { type: "output", output };
    }
    throw new ConnectionLostError();
  }

  async interruptKernel({ signal, kernel }: KernelOptions = {}): Promise<void> {
    await bytes(this.#target, { method: "POST", path: `${this.#path}/kernel/interrupt`, query: { kernel }, signal });
  }

  async restartKernel({ signal, kernel }: KernelOptions = {}): Promise<void> {
    await bytes(this.#target, { method: "POST", path: `${this.#path}/kernel/restart`, query: { kernel }, signal });
  }

  kernels({ signal }: Abortable = {}): Promise<Kernel[]> {
    return pages(this.#target, "kernels", { path: `${this.#path}/kernels`, signal });
  }

  /** Ends a kernel with all that it started, and frees its place. Files stay. */
  async deleteKernel(name: string, { signal }: Abortable = {}): Promise<void> {
    await bytes(this.#target, { method: "DELETE", path: `${this.#path}/kernels/${encodeURIComponent(name)}`, signal });
  }

  /** Saves the working directory, or `path`, under a pointer such as `local-snapshot://NAME`. */
  snapshot(pointer: string, { signal, user, ...rest }: FileOptions & { path?: string } = {}): Promise<Snapshot> {
    return call(this.#target, { method: "POST", path: `${this.#path}/snapshots`, query: { user }, json: { ...rest, pointer }, signal });
  }

  /** Saves the whole filesystem, replacing the template that had the name. The sandbox runs on. */
  saveTemplate(name: string, { signal }: Abortable = {}): Promise<Template> {
    return call(this.#target, { method: "POST", path: `${this.#path}/templates`, json: { name }, signal });
  }

  /**
   * Makes `count` sandboxes, all or none, that have this one's files and none of its processes. `spec` is laid over this
   * one's. They are not tethered, so each lives until it is destroyed or expires.
   */
  async fork(spec: Spec = {}, { signal, ...rest }: Abortable & { count?: number } = {}): Promise<Sandbox[]> {
    const json = { ...rest, sandbox: spec };
    const forked = await call<{ sandboxes: SandboxInfo[] }>(this.#target, { method: "POST", path: `${this.#path}/fork`, json, signal });
    return forked.sandboxes.map((info) => new Sandbox(this.#target, info));
  }

  /** Freezes its processes until `resume`. Its lifetime runs on, and work on it is a conflict. */
  pause({ signal }: Abortable = {}): Promise<SandboxInfo> {
    return call(this.#target, { method: "POST", path: `${this.#path}/pause`, signal });
  }

  resume({ signal }: Abortable = {}): Promise<SandboxInfo> {
    return call(this.#target, { method: "POST", path: `${this.#path}/resume`, signal });
  }

  /** Reads the sandbox as it is now, live or ended. */
  inspect({ signal }: Abortable = {}): Promise<SandboxInfo> {
    return call(this.#target, { method: "GET", path: this.#path, signal });
  }

  /** Replaces the fields that are given. `ttl_seconds` counts from now. */
  update(patch: Pick<Spec, "labels" | "ttl_seconds" | "network">, { signal }: Abortable = {}): Promise<SandboxInfo> {
    return call(this.#target, { method: "PATCH", path: this.#path, json: patch, signal });
  }

  /** Makes `claimant` its one claimant, if `owner` is the one that it was created with. */
  claim(owner: string, claimant: string, { signal }: Abortable = {}): Promise<SandboxInfo> {
    return call(this.#target, { method: "POST", path: `${this.#path}/claim`, json: { owner, claimant }, signal });
  }

  /** Gives up that claimant's claim, if it has one. */
  release(claimant: string, { signal }: Abortable = {}): Promise<SandboxInfo> {
    return call(this.#target, { method: "POST", path: `${this.#path}/release`, json: { claimant }, signal });
  }

  attestation({ signal }: Abortable = {}): Promise<Attestation> {
    return call(this.#target, { method: "GET", path: `${this.#path}/attestation`, signal });
  }

  /**
   * Ends the sandbox, whoever made it, and gives what is confirmed of its removal. It can be repeated.
   * With `persist` it waits for the save, however long, and throws a `SaveFailedError` if that fails.
   */
  async destroy({ signal }: Abortable = {}): Promise<Cleanup> {
    try {
      return await destroy(this.#target, this.#path, signal);
    } finally {
      this.#cutTether?.();
    }
  }

  /** Destroys a sandbox that is tethered to this object, and leaves any other running. */
  async close(): Promise<void> {
    if (!this.#cutTether) return;
    try {
      await this.destroy();
    } catch (error) {
      if (this.info.persist) throw error; // its files may not have been saved
      // Cutting the tether has ended it, if the daemon's own end has not.
      if (!(error instanceof UnreachableError || error instanceof ConnectionLostError)) throw error;
    }
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
