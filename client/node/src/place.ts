// Which daemon a client means: one behind a Unix socket, or one on the network.

import { once } from "node:events";
import { readFile } from "node:fs/promises";
import net from "node:net";
import { homedir } from "node:os";
import { join } from "node:path";
import tls from "node:tls";

import { RequestError, UnreachableError } from "./errors.js";

export interface PlaceOptions {
  /** With neither this nor `url`: $SANDBOXD_URL, $SANDBOXD_SOCKET, then the user's own daemon, then the system's. */
  socket?: string;
  /** Such as `https://sandboxes.example.com:7443`. */
  url?: string;
  /** Sent only to a URL. By default $SANDBOXD_KEY. */
  key?: string;
  /** A file of PEM roots to trust in place of Node's. By default $SANDBOXD_CA_FILE. */
  ca_file?: string;
}

export interface Place {
  /** What each request carries. */
  headers: Record<string, string>;
  dial: (signal?: AbortSignal) => Promise<net.Socket>;
}

const systemSocket = "/run/sandboxd/sandboxd.sock";
/** Bounds a connection and its handshake, since a host that drops packets never says no. */
const dialPatienceMs = 30_000;
const probeAfterMs = 15_000;

function userSocket(): string {
  const { XDG_RUNTIME_DIR: runtime, XDG_STATE_HOME: state } = process.env;
  return join(runtime || state || join(homedir(), ".local/state"), "sandboxd", "sandboxd.sock");
}

async function connect(path: string): Promise<net.Socket> {
  const socket = net.connect({ path });
  try {
    await once(socket, "connect");
  } catch (cause) {
    throw new UnreachableError(path, cause as Error);
  }
  return socket;
}

async function connectTo(url: URL, caFile: string | undefined, signal?: AbortSignal): Promise<net.Socket> {
  const secure = url.protocol === "https:";
  const host = url.hostname.replace(/^\[|\]$/g, "");
  const address = { host, port: Number(url.port || (secure ? 443 : 80)) };
  let socket: net.Socket | undefined;
  let fix = "check the CA file";
  try {
    const ca = secure && caFile ? await readFile(caFile) : undefined;
    fix = "check the URL, and the daemon's listen.address and listen.tls";
    socket = secure ? tls.connect({ ...address, ca, servername: net.isIP(host) ? undefined : host }) : net.connect(address);
    socket.setTimeout(dialPatienceMs, () => socket?.destroy(new Error("no answer")));
    await once(socket, secure ? "secureConnect" : "connect", { signal });
    return socket.setTimeout(0).setNoDelay().setKeepAlive(true, probeAfterMs);
  } catch (cause) {
    if (socket instanceof tls.TLSSocket && (socket.authorizationError as unknown)) {
      fix = "use a name that its certificate has, and set SANDBOXD_CA_FILE to the root that signed that";
    }
    socket?.destroy();
    signal?.throwIfAborted();
    throw new UnreachableError(url.origin, cause as Error, fix);
  }
}

function onNetwork(text: string, options: PlaceOptions): Place {
  // A bad URL is not quoted, since it may hold a password, or be the key.
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !["http:", "https:"].includes(url.protocol) || url.href !== `${url.origin}/`) {
    throw new RequestError("invalid_request", "the URL is not a scheme, a host and perhaps a port; write it as https://HOST:PORT");
  }
  const key = (options.key || process.env.SANDBOXD_KEY || "").trim();
  if (/[^!-~]/.test(key)) {
    throw new RequestError("invalid_request", "the key is not one word of printable ASCII; give the first line that `sandboxd new-key` printed");
  }
  const caFile = options.ca_file || process.env.SANDBOXD_CA_FILE;
  return { headers: { Host: url.host, ...(key && { Authorization: `Bearer ${key}` }) }, dial: (signal) => connectTo(url, caFile, signal) };
}

export function placeOf(options: PlaceOptions): Place {
  if (options.socket && options.url) throw new RequestError("invalid_request", "give a socket or a URL, not both");
  const url = (options.url || process.env.SANDBOXD_URL || "").trim();
  if (url && !options.socket) return onNetwork(url, options);
  const named = options.socket || process.env.SANDBOXD_SOCKET;
  return { headers: { Host: "sandboxd" }, dial: () => (named ? connect(named) : connect(userSocket()).catch(() => connect(systemSocket))) };
}
