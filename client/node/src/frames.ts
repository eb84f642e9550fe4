// The caller's side of WebSocket framing (RFC 6455), with no extensions. Node's own WebSocket reaches no Unix socket.

import { randomBytes } from "node:crypto";

export const Kind = { continuation: 0, text: 1, binary: 2, close: 8 } as const;

export interface Message {
  kind: number;
  payload: Buffer;
}

const finalBit = 0x80;
const maskedBit = 0x80;

export function handshakeHeaders(): Record<string, string> {
  return { Upgrade: "websocket", "Sec-WebSocket-Version": "13", "Sec-WebSocket-Key": randomBytes(16).toString("base64") };
}

function lengthOf(size: number): Buffer {
  if (size < 126) return Buffer.of(maskedBit | size);
  if (size < 1 << 16) return Buffer.of(maskedBit | 126, size >> 8, size & 0xff);
  const length = Buffer.alloc(9, maskedBit | 127);
  length.writeBigUInt64BE(BigInt(size), 1);
  return length;
}

export function frame(kind: number, payload: Uint8Array): Buffer {
  const key = randomBytes(4);
  const masked = payload.map((byte, i) => byte ^ key.readUInt8(i % 4));
  return Buffer.concat([Buffer.of(finalBit | kind), lengthOf(payload.length), key, masked]);
}

/** Says where the first frame's payload lies, if all of it has come. */
function payloadIn(bytes: Buffer): { start: number; end: number } | undefined {
  if (bytes.length < 2) return undefined;
  let size = bytes.readUInt8(1);
  const start = size === 126 ? 4 : size === 127 ? 10 : 2;
  if (bytes.length < start) return undefined;
  if (start === 4) size = bytes.readUInt16BE(2);
  if (start === 10) size = Number(bytes.readBigUInt64BE(2));
  return bytes.length < start + size ? undefined : { start, end: start + size };
}

/** Puts the daemon's messages together from pieces of any size. */
export async function* messages(pieces: AsyncIterable<Buffer>): AsyncGenerator<Message, void> {
  let unread = Buffer.alloc(0);
  let begun: Message = { kind: Kind.binary, payload: unread };
  for await (const piece of pieces) {
    unread = Buffer.concat([unread, piece]);
    for (let span; (span = payloadIn(unread)); unread = unread.subarray(span.end)) {
      const first = unread.readUInt8(0);
      const part = { kind: first & 0x0f, payload: unread.subarray(span.start, span.end) };
      if (part.kind >= Kind.close) {
        yield part; // a control frame may come between the parts of a message
        continue;
      }
      begun = part.kind === Kind.continuation ? { ...begun, payload: Buffer.concat([begun.payload, part.payload]) } : part;
      if (first & finalBit) yield begun;
    }
  }
}
