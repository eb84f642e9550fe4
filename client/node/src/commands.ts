import { lines } from "./calls.js";
import type { Abortable, Request, Target } from "./connection.js";
import { ConnectionLostError, unlessLost } from "./errors.js";
import type { Result } from "./types.js";

/** A script for the sandbox's shell, or a program and its arguments, which no shell reads. */
export type Command = string | readonly string[];

export interface CellOptions extends Abortable {
  timeout_seconds?: number;
  cpu_seconds?: number;
  /** For each stream. */
  max_output_bytes?: number;
}

/** Without `timeout_seconds` or `cpu_seconds`, only the sandbox's lifetime bounds a command. */
export interface CommandOptions extends CellOptions {
  stdin?: string | Uint8Array;
  env?: Record<string, string>;
  cwd?: string;
  keep?: "head" | "tail" | "ends";
  merge_stderr?: boolean;
  /** In a root sandbox, any user of the image: a name or a uid, and optionally :GROUP. */
  user?: string;
}

/** Output as it comes, and last of all the result. `offset` is set for a background process. */
export type Output<R extends Result = Result> =
  | { type: "stdout" | "stderr"; data: Buffer; offset?: number }
  | { type: "result"; result: R };

/** The API takes text as `name`, and bytes as `name_base64`. */
export function textOrBytes(name: string, value: string | Uint8Array | undefined): Record<string, string | undefined> {
  return value instanceof Uint8Array ? { [`${name}_base64`]: Buffer.from(value).toString("base64") } : { [name]: value };
}

/** Passes on options that it does not know, so that the daemon refuses a misspelt one by name. */
export function commandRequest(path: string, command: Command, { signal, stdin, ...rest }: CommandOptions): Request {
  const program = typeof command === "string" ? { shell: command } : { argv: command };
  return { method: "POST", path, signal, json: { ...rest, ...program, ...textOrBytes("stdin", stdin) } };
}

export function cellRequest(path: string, content: string, { signal, ...rest }: CellOptions): Request {
  return { method: "POST", path, signal, json: { ...rest, content } };
}

interface Line<R> {
  stream?: "stdout" | "stderr";
  base64?: string;
  offset?: number;
  result?: R;
}

/** Yields a streamed command's output. Unless it was asked not to follow, a reply must end in a result. */
export async function* output<R extends Result>(target: Target, request: Request): AsyncGenerator<Output<R>, void> {
  for await (const { stream, base64 = "", offset, result } of lines<Line<R>>(target, request)) {
    if (result) {
      yield { type: "result", result: unlessLost(result) };
      return;
    }
    if (stream) yield { type: stream, data: Buffer.from(base64, "base64"), offset };
  }
  if (request.query?.follow !== false) throw new ConnectionLostError();
}

/** Gives the kept bytes of one of a result's streams exactly, whether or not they are UTF-8. */
export function rawOutput(result: Result, stream: "stdout" | "stderr" = "stdout"): Buffer {
  const exact = result[`${stream}_base64`];
  return exact === undefined ? Buffer.from(result[stream]) : Buffer.from(exact, "base64");
}
