import { constants } from "node:os";

import { BaseSandbox } from "deepagents";
import type { DeleteResult, ExecuteResponse, FileDownloadResponse, FileOperationError, FileUploadResponse } from "deepagents";
import type { GlobResult, GrepResult, LsResult, ReadResult } from "deepagents";

import { NotFoundError, RequestError, SandboxGoneError } from "./errors.js";
import type { Sandbox } from "./sandbox.js";
import { missedFolder, prefixOf, withoutPrefix } from "./set-aside.js";
import type { Result } from "./types.js";

export interface BackendOptions {
  /** For each command, since the model cannot set one. 1,800 by default. */
  timeout_seconds?: number;
  /** 8 MiB by default, which leaves room for the listings that deepagents parses. */
  max_output_bytes?: number;
}

/** What a shell would report. deepagents has no other way to say how a command ended. */
function exitCodeOf(result: Result): number | null {
  if (result.outcome === "timed_out" || result.outcome === "cpu_exceeded") return 124;
  if (result.outcome === "oom_killed") return 137;
  if (result.outcome === "start_failed") return 127;
  const signal = (constants.signals as Record<string, number | undefined>)[result.signal ?? ""];
  return signal ? 128 + signal : result.exit_code;
}

function fileErrorOf(error: RequestError): FileOperationError {
  if (error.code === "not_regular_file" || error.code === "invalid_request") return "invalid_path";
  // deepagents has no word for no_space or too_large. It only shows the code, and a true one serves the model best.
  return error.code as FileOperationError;
}

/** A deepagents backend on one sandbox. */
export class SandboxdBackend extends BaseSandbox implements AsyncDisposable {
  readonly id: string;
  /** Where commands start, to tell the model. With a disk it may be the image's. */
  readonly workdir: string;
  readonly #options: BackendOptions;
  #running: boolean;

  constructor(readonly sandbox: Sandbox, { timeout_seconds = 1800, max_output_bytes = 8 << 20 }: BackendOptions = {}) {
    super();
    this.id = sandbox.id;
    this.workdir = sandbox.info.workdir;
    this.#options = { timeout_seconds, max_output_bytes };
    this.#running = !sandbox.info.end_reason;
  }

  /** False after `close`, and once a call has found the sandbox gone. It does not ask the daemon. */
  get isRunning(): boolean {
    return this.#running;
  }

  /** Passes on a fault that the model can mend, and throws any that is the sandbox's or the daemon's. */
  #mendable(error: unknown): RequestError {
    if (error instanceof RequestError) return error;
    if (error instanceof SandboxGoneError || error instanceof NotFoundError) this.#running = false;
    throw error;
  }

  async #prefixOf(path: string): Promise<string> {
    try {
      return await prefixOf(this.sandbox, path);
    } catch (error) {
      this.#mendable(error); // the call that follows meets it too, and reports it
      return "";
    }
  }

  async execute(command: string): Promise<ExecuteResponse> {
    let result: Result;
    try {
      result = await this.sandbox.exec(command, { ...this.#options, merge_stderr: true, keep: "head" });
    } catch (error) {
      return { output: this.#mendable(error).message, exitCode: 127, truncated: false };
    }
    // The inherited methods parse the output of a command that exited, so nothing is added to that.
    let output = result.outcome === "exited" ? result.stdout : `${result.stdout}\n[${result.message}]`;
    const missed = missedFolder(command, result.stdout);
    const prefix = await this.#prefixOf(missed);
    if (prefix) output += `\n[In a command, ${missed} is ${prefix}${missed}]`;
    return { output, exitCode: exitCodeOf(result), truncated: result.stdout_truncated };
  }

  async uploadFiles(files: [string, Uint8Array][]): Promise<FileUploadResponse[]> {
    const responses: FileUploadResponse[] = [];
    for (const [path, content] of files) {
      const prefix = await this.#prefixOf(path);
      try {
        await this.sandbox.files.write(prefix + path, content);
        responses.push({ path, error: null });
      } catch (error) {
        responses.push({ path, error: fileErrorOf(this.#mendable(error)) });
      }
    }
    return responses;
  }

  async downloadFiles(paths: string[]): Promise<FileDownloadResponse[]> {
    const responses: FileDownloadResponse[] = [];
    for (const path of paths) {
      const prefix = await this.#prefixOf(path);
      try {
        responses.push({ path, content: await this.sandbox.files.read(prefix + path), error: null });
      } catch (error) {
        responses.push({ path, content: null, error: fileErrorOf(this.#mendable(error)) });
      }
    }
    return responses;
  }

  // These put their path into a command. The other file tools upload and download.

  override async ls(path: string): Promise<LsResult> {
    const prefix = await this.#prefixOf(path);
    const result = await super.ls(prefix + path);
    return { ...result, files: result.files?.map((file) => withoutPrefix(file, prefix)) };
  }

  override async read(path: string, offset?: number, limit?: number): Promise<ReadResult> {
    const prefix = await this.#prefixOf(path);
    return super.read(prefix + path, offset, limit);
  }

  override async grep(pattern: string, path = "/", glob?: string | null, maxCount?: number | null): Promise<GrepResult> {
    const prefix = await this.#prefixOf(path);
    const result = await super.grep(pattern, prefix + path, glob, maxCount);
    return { ...result, matches: result.matches?.map((match) => withoutPrefix(match, prefix)) };
  }

  /** A search from the root may name one of deepagents' folders in its pattern. The matches are relative to `path`. */
  override async glob(pattern: string, path = "/"): Promise<GlobResult> {
    const relative = path === "/" ? pattern.replace(/^\//, "") : pattern;
    const prefix = await this.#prefixOf(path === "/" ? `/${relative}` : path);
    return super.glob(relative, prefix + path);
  }

  override async delete(path: string): Promise<DeleteResult> {
    const prefix = await this.#prefixOf(path);
    return withoutPrefix(await super.delete(prefix + path), prefix);
  }

  /** Is the sandbox's `close`, so one that was only attached to keeps running. */
  close(): Promise<void> {
    this.#running = false;
    return this.sandbox.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
