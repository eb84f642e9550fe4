// The shapes that a reply can have: bytes, one value, lines, pages, and a line on a connection that stays open.

import type net from "node:net";

import { exchange, type Request, type Target } from "./connection.js";
import { errorOf, ConnectionLostError } from "./errors.js";
import type { Problem } from "./types.js";

export async function bytes(target: Target, request: Request): Promise<Buffer> {
  const pieces: Buffer[] = [];
  for await (const piece of exchange(target, request)) pieces.push(piece);
  return Buffer.concat(pieces);
}

export async function call<T>(target: Target, request: Request): Promise<T> {
  return JSON.parse((await bytes(target, request)).toString()) as T;
}

/** Yields the values of a streamed reply, and throws at one that is an error. */
export async function* lines<T>(target: Target, request: Request): AsyncGenerator<T, void> {
  let begun: Buffer[] = [];
  for await (let piece of exchange(target, { ...request, headers: { Accept: "application/x-ndjson" } })) {
    for (let end; (end = piece.indexOf("\n")) >= 0; piece = piece.subarray(end + 1), begun = []) {
      const line = JSON.parse(Buffer.concat([...begun, piece.subarray(0, end)]).toString()) as { error?: Problem };
      if (line.error) throw errorOf(line.error);
      yield line as T;
    }
    begun.push(piece);
  }
}

/** Follows a listing to its end. Each page has its items under `key`. */
export async function pages<T>(target: Target, key: string, request: Omit<Request, "method">): Promise<T[]> {
  const all: T[][] = [];
  let cursor: string | undefined;
  do {
    const page = await call<Record<string, unknown>>(target, { ...request, method: "GET", query: { ...request.query, cursor } });
    all.push(page[key] as T[]);
    cursor = page.next_cursor as string | undefined;
  } while (cursor);
  return all.flat();
}

/**
 * Gives a reply's first line, and holds its connection until `cut` or the end of this process, which the connection
 * does not delay. The request's signal bounds only the wait for that line.
 */
export async function hold<T>(target: Target, request: Request): Promise<[first: T, cut: () => void]> {
  const held = new AbortController();
  const giveUp = () => {
    held.abort(request.signal?.reason);
  };
  let socket: net.Socket | undefined;
  request.signal?.throwIfAborted();
  request.signal?.addEventListener("abort", giveUp);
  const reply = lines<T>(target, { ...request, signal: held.signal, onReply: (connection) => (socket = connection) });
  const first = await reply.next().finally(() => request.signal?.removeEventListener("abort", giveUp));
  if (first.done) throw new ConnectionLostError();
  socket?.unref();
  // Read on, so that our end closes when the daemon's does. The next call on the sandbox learns why it ended.
  reply.next().then(() => reply.return()).catch(() => undefined);
  return [first.value, giveUp];
}
