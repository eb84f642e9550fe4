// One HTTP request on a connection of its own. One that is never used again cannot have gone stale in a restart
// of the daemon. It costs little on a Unix socket, and a handshake over TLS.

import http from "node:http";
import type net from "node:net";
import { Readable } from "node:stream";
import { json } from "node:stream/consumers";

import { errorOf, ConnectionLostError, RequestError, TerminalError } from "./errors.js";
import type { Place } from "./place.js";
import type { Problem } from "./types.js";

/** Text goes as UTF-8. Node's readable streams and the web's are async iterables. */
export type Content = string | Uint8Array | AsyncIterable<string | Uint8Array>;

export interface Abortable {
  /** Aborting hangs up, which cancels a command, and rejects the call with the signal's reason. */
  signal?: AbortSignal;
}

export interface Request extends Abortable {
  method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  path: string;
  query?: Record<string, string | number | boolean | string[] | undefined>;
  json?: object;
  content?: Content;
  headers?: Record<string, string>;
  /** Is given the connection once the reply has begun. */
  onReply?: (socket: net.Socket) => void;
}

export interface Target {
  place: Place;
  tenant?: string;
}

/** JSON would write NaN as null, and a limit that is null is no limit. */
function refuseNonFinite(key: string, value: unknown): unknown {
  if (typeof value === "number" && !Number.isFinite(value)) {
    throw new RequestError("invalid_request", `${key} is not a finite number`);
  }
  return value;
}

function headOf({ place, tenant }: Target, request: Request): http.RequestOptions {
  const query = new URLSearchParams();
  for (const [name, values] of Object.entries(request.query ?? {})) {
    for (const value of [values ?? []].flat()) query.append(name, String(value));
  }
  // After "Connection: close", a daemon that refuses an upload hangs up before we have read why.
  const headers: http.OutgoingHttpHeaders = { ...place.headers, Connection: "keep-alive", ...request.headers };
  // Node writes a header as Latin-1.
  if (tenant !== undefined) headers["Sandboxd-Tenant"] = Buffer.from(tenant).toString("latin1");
  return { method: request.method, path: `${request.path}?${query.toString()}`, headers };
}

/** Sends the body until the connection closes. It rejects only if the caller's content does. */
async function send(outgoing: http.ClientRequest, content: Content = ""): Promise<void> {
  // Always bytes: Node would write the head in the encoding of a string that goes with it.
  const bytes = (piece: string | Uint8Array) => (typeof piece === "string" ? Buffer.from(piece) : piece);
  if (typeof content === "string" || content instanceof Uint8Array) {
    outgoing.end(bytes(content));
    return;
  }
  let resume: (() => void) | undefined;
  outgoing.on("drain", () => resume?.()).on("close", () => resume?.());
  for await (const piece of content) {
    if (outgoing.destroyed) return;
    if (!outgoing.write(bytes(piece))) await new Promise<void>((resolve) => (resume = resolve));
  }
  outgoing.end();
}

/** A 503 that is plain JSON is the health report. */
function isRefusal({ statusCode = 0, headers }: http.IncomingMessage): boolean {
  return statusCode >= 300 && headers["content-type"] !== "application/json";
}

async function refusalIn(reply: http.IncomingMessage): Promise<Error> {
  if (reply.headers["content-type"]?.startsWith("application/problem+json")) {
    return errorOf((await json(reply)) as Problem);
  }
  const status = String(reply.statusCode);
  return new TerminalError("unexpected_reply", `status ${status}; check the id, and that the socket or URL is sandboxd's`);
}

/** Yields the reply's body. Nothing is sent before the first `next`, and leaving the loop hangs up. */
export async function* exchange(target: Target, request: Request): AsyncGenerator<Buffer, void> {
  const { signal } = request;
  const head = headOf(target, request);
  const content = request.json ? JSON.stringify(request.json, refuseNonFinite) : request.content;
  // A stream that fails while we connect, as at a missing file, must not end the process. Reading it gives the error.
  if (content instanceof Readable) content.on("error", () => undefined);
  const socket = await target.place.dial(signal);
  const hangUp = () => socket.destroy();
  let failure: unknown; // a better reason than the broken connection that follows from it
  try {
    signal?.throwIfAborted();
    signal?.addEventListener("abort", hangUp);
    const outgoing = http.request({ ...head, createConnection: () => socket });
    const replied = new Promise<http.IncomingMessage>((resolve, reject) => {
      outgoing.on("response", resolve).on("error", reject);
    });
    send(outgoing, content).catch((error: unknown) => {
      failure ??= error;
      hangUp();
    });
    const reply = await replied;
    if (isRefusal(reply)) throw (failure = await refusalIn(reply));
    request.onReply?.(socket);
    yield* reply as AsyncIterable<Buffer>;
  } catch (cause) {
    signal?.throwIfAborted();
    throw (failure as Error | undefined) ?? new ConnectionLostError(cause);
  } finally {
    signal?.removeEventListener("abort", hangUp);
    hangUp();
  }
}

/** Gives the connection of a request whose `Upgrade` header the daemon has agreed to. The signal bounds only that wait. */
export async function upgrade(target: Target, request: Request): Promise<net.Socket> {
  const { signal } = request;
  const head = headOf(target, { ...request, headers: { ...request.headers, Connection: "Upgrade" } });
  const socket = await target.place.dial(signal);
  const hangUp = () => socket.destroy();
  let refusal: Error | undefined;
  try {
    signal?.throwIfAborted();
    signal?.addEventListener("abort", hangUp);
    const [reply, early] = await new Promise<[http.IncomingMessage, Buffer?]>((resolve, reject) => {
      const outgoing = http.request({ ...head, createConnection: () => socket });
      outgoing.on("upgrade", (reply, _, early) => { resolve([reply, early]); });
      outgoing.on("response", (reply) => { resolve([reply]); });
      outgoing.on("error", reject).end();
    });
    if (!early) throw (refusal = await refusalIn(reply));
    socket.unshift(early);
    return socket;
  } catch (cause) {
    hangUp();
    signal?.throwIfAborted();
    throw refusal ?? new ConnectionLostError(cause);
  } finally {
    signal?.removeEventListener("abort", hangUp);
  }
}
