import type net from "node:net";
import { Duplex } from "node:stream";

import { ConnectionLostError, RequestError, SandboxdError, unlessLost } from "./errors.js";
import { frame, Kind, messages, type Message } from "./frames.js";
import type { Result } from "./types.js";

const frameBytes = 256 << 10;

/**
 * A live connection to a background process. Read its output, and write its input; `end()` closes the input, which on a
 * terminal is Ctrl-D. `destroy()` leaves, which cancels the process only if it is tethered.
 */
export class Terminal extends Duplex {
  /** How the process ended, once the output has. */
  result: Result | undefined;
  readonly #socket: net.Socket;
  readonly #messages: AsyncGenerator<Message, void>;

  constructor(socket: net.Socket) {
    super({ allowHalfOpen: false });
    this.#socket = socket;
    this.#messages = messages(socket);
    socket.on("error", () => undefined); // the next read reports it
  }

  resize(rows: number, cols: number): void {
    // The daemon would answer a bad size by hanging up, which cancels a tethered process.
    if (![rows, cols].every((size) => Number.isInteger(size) && size > 0 && size < 1 << 16)) {
      throw new RequestError("invalid_request", "rows and cols are whole numbers from 1 to 65535");
    }
    this.#send(textFrame({ type: "resize", rows, cols }));
  }

  /** What is sent after the process's end is dropped, as on any terminal. */
  #send(bytes: Buffer, done?: () => void): void {
    this.#socket.write(bytes, () => done?.());
  }

  /** Gives null once the process has ended. */
  async #nextOutput(): Promise<Buffer | null> {
    for (;;) {
      const { value: message } = await this.#messages.next();
      if (!message || message.kind === Kind.close) throw new ConnectionLostError();
      if (message.kind === Kind.binary && message.payload.length > 0) return message.payload;
      if (message.kind !== Kind.text) continue;
      const { type, result } = JSON.parse(message.payload.toString()) as { type: string; result: Result };
      if (type !== "exit") continue;
      this.result = unlessLost(result);
      this.#socket.destroy();
      return null;
    }
  }

  override _read(): void {
    this.#nextOutput().then(
      (output) => this.push(output),
      (error: unknown) => this.destroy(error instanceof SandboxdError ? error : new ConnectionLostError(error)),
    );
  }

  override _write(input: Buffer, _: BufferEncoding, done: () => void): void {
    const frames: Buffer[] = [];
    for (let start = 0; start < input.length; start += frameBytes) {
      frames.push(frame(Kind.binary, input.subarray(start, start + frameBytes)));
    }
    this.#send(Buffer.concat(frames), done);
  }

  override _final(done: () => void): void {
    this.#send(textFrame({ type: "eof" }), done);
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#socket.destroy();
    done(error);
  }
}

function textFrame(message: object): Buffer {
  return frame(Kind.text, Buffer.from(JSON.stringify(message)));
}
