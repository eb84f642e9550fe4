// The wire types of what the daemon says about itself.

import type { DiskQuota, Limits, Reuse } from "./types.js";

/** An image on its way from a registry. `total_bytes` counts the layers whose download has begun, so it can grow. */
export interface Pull {
  image: string;
  state: "queued" | "pulling";
  layers: number;
  layers_done: number;
  downloaded_bytes: number;
  total_bytes: number;
  created_at: string;
}

/** A sandbox's defaults, and the most that a request may ask for. */
export interface Profile {
  name: string;
  image: string;
  images: string[];
  limits: Limits;
  max_limits: Limits;
  ttl_seconds: number;
  max_ttl_seconds: number;
  allow: string[];
  allow_open: boolean;
  user: "sandbox" | "root";
  allow_root: boolean;
  allow_debug: boolean;
  reuse?: Reuse;
  /** Absent for the engine's default. */
  runtime?: string;
}

/** What the machine can enforce. Its other fields are Docker's version and features. */
export interface Host extends Record<string, unknown> {
  /** The strongest that a disk can have, or empty for no disks. */
  disk_quota: DiskQuota | "";
  user_namespaces: boolean;
}

export interface DaemonInfo {
  version: string;
  instance: string;
  draining: boolean;
  profiles: Profile[];
  host: Host;
  /** "docker" or "kubernetes". Absent from daemons of earlier releases. */
  engine?: string;
  /** What this engine cannot do, and so refuses: "pause", "project", "save_disk". */
  unenforceable?: string[];
}

/** Whether the default profile can run. A check that is not "ok" has its fix. */
export interface Health {
  healthy: boolean;
  checks: { name: string; status: string; detail: string; fix?: string }[];
}

/** Whether the daemon refuses new sandboxes and jobs, and how many remain. */
export interface Drain {
  draining: boolean;
  sandboxes: number;
  jobs: number;
}

/** One entry of the event log. `seq` only ever grows, and `type` says what `data` holds. */
export interface LoggedEvent {
  seq: number;
  time: string;
  type: string;
  uid: number;
  /** The name of the key that it belongs to, if it is no account's. */
  key?: string;
  tenant?: string;
  sandbox_id: string;
  data: Record<string, unknown>;
}

/** Lets anybody who has its `url` reach a port of a sandbox. */
export interface Preview {
  id: string;
  port: number;
  url: string;
  expires_at: string;
}
