import { constants } from "node:os";

import { BaseSandbox } from "deepagents";
import type { ExecuteResponse, FileDownloadResponse, FileOperationError, FileUploadResponse } from "deepagents";

import { RequestError } from "./errors.js";
import type { Sandbox } from "./sandbox.js";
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

/** Names the fault of one file, and throws any that is the sandbox's or the daemon's. */
function fileErrorOf(error: unknown): FileOperationError {
  if (!(error instanceof RequestError)) throw error;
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

  constructor(readonly sandbox: Sandbox, { timeout_seconds = 1800, max_output_bytes = 8 << 20 }: BackendOptions = {}) {
    super();
    this.id = sandbox.id;
    this.workdir = sandbox.info.workdir;
    this.#options = { timeout_seconds, max_output_bytes };
  }

  async execute(command: string): Promise<ExecuteResponse> {
    let result: Result;
    try {
      result = await this.sandbox.exec(command, { ...this.#options, merge_stderr: true, keep: "head" });
    } catch (error) {
      // The model wrote the command, and can mend it.
      if (!(error instanceof RequestError)) throw error;
      return { output: error.message, exitCode: 127, truncated: false };
    }
    // The inherited methods parse the output of a command that exited, so nothing is added to that.
    const output = result.outcome === "exited" ? result.stdout : `${result.stdout}\n[${result.message}]`;
    return { output, exitCode: exitCodeOf(result), truncated: result.stdout_truncated };
  }

  async uploadFiles(files: [string, Uint8Array][]): Promise<FileUploadResponse[]> {
    const responses: FileUploadResponse[] = [];
    for (const [path, content] of files) {
      responses.push({ path, error: await this.sandbox.files.write(path, content).then(() => null, fileErrorOf) });
    }
    return responses;
  }

  async downloadFiles(paths: string[]): Promise<FileDownloadResponse[]> {
    const responses: FileDownloadResponse[] = [];
    for (const path of paths) {
      try {
        responses.push({ path, content: await this.sandbox.files.read(path), error: null });
      } catch (error) {
        responses.push({ path, content: null, error: fileErrorOf(error) });
      }
    }
    return responses;
  }

  /** Is the sandbox's `close`, so one that was only attached to keeps running. */
  close(): Promise<void> {
    return this.sandbox.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
