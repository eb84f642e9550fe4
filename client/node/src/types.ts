// The wire types, with the API's own names. Seconds may be fractional, sizes are bytes, and times are RFC 3339.
// Later daemons add fields and values.

export interface Limits {
  memory_bytes?: number;
  cpus?: number;
  pids?: number;
  workspace_bytes?: number;
  tmp_bytes?: number;
  /** With a disk, the root is writable and files do not count against memory. */
  disk_bytes?: number;
}

export interface Network {
  mode?: "none" | "allowlist" | "open";
  allow?: string[];
  locked?: boolean;
}

/** Asks for a sandbox. `{}` is a locked-down one. */
export interface Spec {
  name?: string;
  profile?: string;
  image?: string;
  env?: Record<string, string>;
  workdir?: string;
  labels?: Record<string, string>;
  owner?: string;
  limits?: Limits;
  network?: Network;
  ttl_seconds?: number;
  idle_seconds?: number;
  snapshot?: string;
  expect_policy?: string;
  /** Root needs a disk, and a profile that allows it. */
  user?: "sandbox" | "root";
  /** Lets the sandbox's commands trace each other, if the profile allows it. */
  debug?: boolean;
  /** A template to start from, in place of `image`. */
  template?: string;
  /** A template to start from if it exists, and to save to when the sandbox ends. */
  persist?: string;
  /** How long to wait for room under the quotas, in place of a `BusyError` at once. */
  wait_seconds?: number;
}

export type EndReason =
  | "finished" | "deleted" | "expired" | "idle" | "untethered" | "daemon_stopped" | "oom_killed" | "disk_exceeded"
  | "lost" | "failed";

export interface Cleanup {
  status: "succeeded" | "pending" | "failed";
  processes_ended: boolean;
  container_removed: boolean;
  reason: string;
  /** Only with `persist`. After "failed", `reason` says why. */
  saved?: "succeeded" | "pending" | "failed";
  /** Under `reuse: owner`, the container was emptied, checked and kept. That is a success, though it is not removed. */
  scrubbed?: boolean;
}

export interface SandboxInfo {
  id: string;
  name: string;
  state: "creating" | "running" | "stopping" | "gone";
  uid: number;
  /** The name of the key that it belongs to, if it is no account's. */
  key?: string;
  tenant: string;
  profile: string;
  image: string;
  container_id: string;
  labels: Record<string, string>;
  workdir: string;
  limits: Limits;
  network: Network;
  policy_hash: string;
  created_at: string;
  expires_at: string;
  claimant: string;
  paused: boolean;
  /** The template that it started from. */
  template?: string;
  /** The template that it is saved to when it ends. */
  persist?: string;
  usage?: { cpu_seconds: number; memory_bytes: number; pids: number; disk_bytes?: number };
  end_reason?: EndReason;
  /** More about its end, such as that its pod was evicted. */
  end_detail?: string;
  cleanup?: Cleanup;
}

/** Past a hard quota a write fails. Past a policed one the sandbox is ended. */
export type DiskQuota = "hard" | "policed";

/** With "owner", a container may serve the same user, tenant and policy again. */
export type Reuse = "never" | "owner";

/** All that confines a sandbox. These of its fields are each absent unless used. */
export interface Policy extends Record<string, unknown> {
  disk?: { size_bytes: number; quota: DiskQuota };
  capabilities?: string[];
  debug?: boolean;
  persist?: boolean;
  reuse?: Reuse;
  /** The runtime that its profile names, such as "runsc" for gVisor. */
  runtime?: string;
  /** "user" for a sandbox of E2B's protocol, which has that name and /home/user. */
  account?: string;
  /** "kubernetes" for a pod. Absent on Docker. */
  engine?: string;
  /** The checks that the cluster cannot show, and that its operator takes on trust. */
  unverified?: string[];
}

export interface Attestation {
  passed: boolean;
  policy_hash: string;
  policy: Policy;
  /** One that is `unverified` passes only because the cluster's operator takes it on trust. */
  checks: { name: string; expected: string; observed: string; passed: boolean; unverified?: boolean; fix?: string }[];
}

export type Outcome =
  | "exited" | "signaled" | "timed_out" | "cpu_exceeded" | "oom_killed" | "cancelled" | "start_failed" | "sandbox_lost";

/** How a command ended, and what it wrote. */
export interface Result {
  outcome: Outcome;
  /** Null unless the process exited by itself. */
  exit_code: number | null;
  signal: string | null;
  message: string;
  stdout: string;
  /** The kept bytes, when they are not UTF-8. */
  stdout_base64?: string;
  /** All that was written, kept or not. */
  stdout_bytes: number;
  stdout_truncated: boolean;
  stderr: string;
  stderr_base64?: string;
  stderr_bytes: number;
  stderr_truncated: boolean;
  usage: { wall_seconds: number; cpu_seconds: number; peak_memory_bytes: number };
  limits_hit: string[];
  denied_egress: string[];
  sandbox_id: string;
  sandbox_alive: boolean;
}

export interface RunResult extends Result {
  policy_hash: string;
  cleanup: Cleanup;
  artifacts?: { path: string; size: number; content_base64?: string; skipped?: string }[];
}

export interface ProcessInfo {
  id: string;
  state: "running" | "ended";
  tty: boolean;
  started_at: string;
  limits_hit: string[];
  result: Result | null;
}

/** Describes a path itself: a symbolic link is not followed. */
export interface Entry {
  name: string;
  path: string;
  type: "file" | "directory" | "symlink" | "other";
  size: number;
  mode: string;
  modified_at: string;
  target?: string;
}

/** One line of a watch. "renamed" has the old path, and the new one is "created". After "overflow", list the directory again. */
export interface Change {
  type: "ready" | "created" | "written" | "removed" | "renamed" | "mode_changed" | "overflow";
  /** Absolute. */
  path?: string;
}

/** A sandbox's whole filesystem under a name. */
export interface Template {
  name: string;
  /** New with each save. */
  id: string;
  /** The image that it was made from, which a profile must permit. */
  image: string;
  profile: string;
  /** What it adds to its image. */
  size_bytes: number;
  created_at: string;
  user: string;
  tenant: string;
}

export interface Snapshot {
  pointer: string;
  digest: string;
  size_bytes: number;
  created_at: string;
  skipped: string[];
  user: string;
  tenant: string;
}

export interface CellResult {
  /** The lines of standard output. */
  result: string[];
  /** A traceback, or a sentence on how the cell ended. */
  error: string | null;
  stderr: string;
  truncated: boolean;
  outcome: Outcome;
  exit_code: number | null;
  signal: string | null;
  denied_egress: string[];
  /** Only for a one-off cell whose sandbox has `persist`. */
  cleanup?: Cleanup;
}

/** Data by media type. Binary types are in base64. */
interface Display {
  data: Record<string, unknown>;
  metadata: Record<string, unknown>;
}

/** One output, in the shape of Jupyter's notebook format. */
export type CellOutput =
  | { output_type: "stream"; name: "stdout" | "stderr"; text: string }
  | ({ output_type: "execute_result"; execution_count: number } & Display)
  | ({ output_type: "display_data" } & Display)
  | { output_type: "error"; ename: string; evalue: string; traceback: string[] };

/** Replaces the data and metadata of every output that was shown with its id. */
export interface DisplayUpdate extends Display {
  output_type: "update_display_data";
  display_id: string;
}

/** An output as it is streamed. `clear_output` removes the cell's outputs so far. */
export type StreamedOutput = (CellOutput & { display_id?: string }) | DisplayUpdate | { output_type: "clear_output" };

export interface KernelResult extends CellResult {
  outputs: CellOutput[];
  execution_count: number;
  /** Whether the variables of earlier cells were lost. */
  kernel_restarted: boolean;
  /** For each display id, its places in `outputs`. A later cell may update them. */
  displays?: Record<string, number[]>;
  /** The latest update for each display of an earlier cell. */
  display_updates?: DisplayUpdate[];
}

/** One of a sandbox's kernels. It is `busy` while a cell runs or waits in it. */
export interface Kernel {
  name: string;
  busy: boolean;
  execution_count: number;
  created_at: string;
}

export interface JobSpec {
  kind: string;
  name?: string;
  module?: string;
  args?: string[];
  input?: unknown;
  after?: string[];
  labels?: Record<string, string>;
}

export interface Job {
  id: string;
  name: string;
  kind: string;
  state: "queued" | "running" | "succeeded" | "failed" | "cancelled" | "skipped" | "lost";
  reason: string;
  uid: number;
  /** The name of the key that it belongs to, if it is no account's. */
  key?: string;
  tenant: string;
  labels: Record<string, string>;
  waiting_on: string[];
  created_at: string;
  started_at: string | null;
  finished_at: string | null;
  sandbox_id: string;
  result: Result | null;
}

/** A kind of job. Its other fields are the rules on arguments. */
export interface Kind extends Record<string, unknown> {
  name: string;
  profile: string;
  project: "none" | "read_only" | "writable";
  input: boolean;
  timeout_seconds: number;
  concurrency: number;
}

/** The body of an error reply. */
export interface Problem {
  status: number;
  code: string;
  detail: string;
  retryable: boolean;
  end_reason?: EndReason;
  end_detail?: string;
  size_bytes?: number;
  limit_bytes?: number;
}
