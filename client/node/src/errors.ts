import type { CellResult, Cleanup, EndReason, Problem, Result } from "./types.js";

/** The daemon refused or failed, or the connection did. A program that fails is a result, not an error. */
export class SandboxdError extends Error {
  /** The daemon's stable code, or `unreachable`, `connection_lost`, `unexpected_reply` or `save_failed`. */
  readonly code: string;

  constructor(code: string, detail: string, options?: ErrorOptions) {
    super(`${detail} (${code})`, options);
    this.name = new.target.name;
    this.code = code;
  }
}

/** Change the request: as it is, it would fail again. */
export class RequestError extends SandboxdError {}

/** Use another path, or make room. */
export class FileError extends RequestError {}

/** Send or ask for less. */
export class TooLargeError extends RequestError {
  readonly size_bytes: number;
  readonly limit_bytes: number;

  constructor(problem: Problem) {
    super(problem.code, problem.detail);
    this.size_bytes = problem.size_bytes ?? 0;
    this.limit_bytes = problem.limit_bytes ?? 0;
  }
}

/** No such sandbox, process, job, snapshot or template is known to this caller. */
export class NotFoundError extends SandboxdError {}

/** Wait, and send the same request again. */
export class BusyError extends SandboxdError {}

/** Do the work again. The sandbox has ended, and its `persist` template is as it was before. */
export class SaveFailedError extends SandboxdError {
  constructor(readonly cleanup: Cleanup) {
    super("save_failed", `the sandbox's files were not saved: ${cleanup.reason}`);
  }
}

/** Give up on this sandbox and on the work in it. */
export class TerminalError extends SandboxdError {}

/** The sandbox has ended. Make another. */
export class SandboxGoneError extends TerminalError {
  constructor(
    detail: string,
    /** Set if it had ended before the call. */
    readonly end_reason?: EndReason,
    /** Set if it ended under a command or a cell: the output so far. */
    readonly result?: Result | CellResult,
  ) {
    super("sandbox_gone", detail);
  }
}

/** No connection could be made, so nothing was done. The message has the fix. */
export class UnreachableError extends TerminalError {
  constructor(socket: string, cause: NodeJS.ErrnoException, fix?: string) {
    fix ??= cause.code === "EACCES"
      ? "join the socket's group (`usermod -aG sandboxd $USER`) and log in again"
      : "start it with `systemctl start sandboxd.socket`, or set SANDBOXD_SOCKET";
    super("unreachable", `cannot reach sandboxd at ${socket}: ${cause.code ?? cause.message}; ${fix}`, { cause });
  }
}

/** The connection broke, so the request may or may not have been carried out. */
export class ConnectionLostError extends TerminalError {
  constructor(cause?: unknown) {
    super("connection_lost", "the connection to sandboxd broke; if the daemon stopped, its sandboxes ended with it", { cause });
  }
}

export function errorOf(problem: Problem): SandboxdError {
  const { code, detail } = problem;
  switch (code) {
    case "file_not_found":
    case "invalid_path":
    case "is_directory":
    case "no_space":
    case "not_regular_file":
    case "permission_denied":
      return new FileError(code, detail);
    case "not_found":
    case "snapshot_not_found":
    case "template_not_found":
    case "image_not_found":
      return new NotFoundError(code, detail);
    case "too_large":
      return new TooLargeError(problem);
    case "sandbox_gone":
      return new SandboxGoneError(detail, problem.end_reason);
    default:
      if (problem.retryable) return new BusyError(code, detail);
      return problem.status < 500 ? new RequestError(code, detail) : new TerminalError(code, detail);
  }
}

/** Passes a result on, unless the sandbox ended under the program, which then had no ending of its own. */
export function unlessLost<R extends Result | CellResult>(result: R): R {
  if (result.outcome === "sandbox_lost") {
    const why = "message" in result ? result.message : result.error;
    throw new SandboxGoneError(why ?? "the sandbox has ended", undefined, result);
  }
  return result;
}
