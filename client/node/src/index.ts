export { Client, type ClientOptions, type CreateOptions, type EventFilter, type RunOptions, type SandboxFilter } from "./client.js";
export { rawOutput, type CellOptions, type Command, type CommandOptions, type Output } from "./commands.js";
export type { Abortable, Content } from "./connection.js";
export {
  BusyError,
  ConnectionLostError,
  FileError,
  NotFoundError,
  RequestError,
  SandboxdError,
  SandboxGoneError,
  SaveFailedError,
  TerminalError,
  TooLargeError,
  UnreachableError,
} from "./errors.js";
export type { FileOptions, Files, ReadOptions } from "./files.js";
export type { JobFilter, Jobs } from "./jobs.js";
export type { Process } from "./process.js";
export type * from "./reports.js";
export type { CellEvent, KernelOptions, ProcessOptions, Sandbox } from "./sandbox.js";
export type { SnapshotOptions, Snapshots } from "./snapshots.js";
export type { TemplateOptions, Templates } from "./templates.js";
export type { Terminal } from "./terminal.js";
export type * from "./types.js";
