// Destroys a sandbox, and follows its last save to the end, so that no failure passes unseen.

import { setTimeout } from "node:timers/promises";

import { call } from "./calls.js";
import type { Target } from "./connection.js";
import { SaveFailedError } from "./errors.js";
import type { Cleanup, SandboxInfo } from "./types.js";

const pollMilliseconds = 250;

/** `path` must hold the sandbox's id: during the save, a name may pass to the next sandbox. */
export async function destroy(target: Target, path: string, signal?: AbortSignal): Promise<Cleanup> {
  let cleanup = await call<Cleanup>(target, { method: "DELETE", path, signal });
  if (cleanup.saved === "pending") cleanup = await awaitSave(target, path, signal);
  if (cleanup.saved === "failed") throw new SaveFailedError(cleanup);
  return cleanup;
}

async function awaitSave(target: Target, path: string, signal?: AbortSignal): Promise<Cleanup> {
  let cleanup: Cleanup | undefined;
  while (!cleanup || cleanup.saved === "pending") {
    await setTimeout(pollMilliseconds); // the next call notices an abort, and rejects with the signal's own reason
    const info = await call<SandboxInfo>(target, { method: "GET", path, signal });
    cleanup = info.cleanup;
  }
  if (cleanup.status !== "pending") return cleanup;
  // The removal comes after the save, and gets the time that any other has.
  try {
    return await call<Cleanup>(target, { method: "DELETE", path, signal });
  } catch {
    signal?.throwIfAborted();
    return cleanup; // how the save went is known all the same
  }
}
