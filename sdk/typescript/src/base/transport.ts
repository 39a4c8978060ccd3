// Carries calls to the runtime over connections that stay open.
//
// It speaks HTTP/1.1 itself, as far as the runtime uses it. `fetch` gives up after five minutes, while the runtime
// holds a call through an outage. Both it and `node:http` can be redirected by proxy variables and by the
// libraries that mock or trace them, and add to the time of each step.

import { randomBytes } from "node:crypto";
import { connect, type Socket } from "node:net";
import { messageOf, NotInRun, Refused, RuntimeUnreachable, Stop } from "./errors.js";
import { now, ownTimer, pause } from "./time.js";

export const MAX_BODY_BYTES = 300 << 20;
/** After this long, an unanswered call is sent again. */
const RESEND_AFTER = 600_000;
/** How long the runtime may be unreachable. It exceeds the kubelet's longest wait before a restart. */
const GIVE_UP_AFTER = 360_000;
const LONGEST_TIMER = 2 ** 31 - 1;
const MAX_PAUSE = 200;
const MAX_IDLE = 32;
const MAX_HEAD = 1 << 16;
/** All connections read into this, which spares each reply the work of a readable stream. */
const readBuffer = Buffer.allocUnsafe(1 << 16);

export interface Reply {
  status: number;
  body: Buffer;
}

export function refusalOf({ status, body }: Reply): Refused {
  try {
    const { message, code } = JSON.parse(body.toString()).error;
    return new Refused(message, code);
  } catch {
    return new Refused(`the runtime answered HTTP ${status}`);
  }
}

/** A connection, which serves one call at a time. */
class Connection {
  readonly socket: Socket;
  #caller: { resolve(reply: Reply): void; reject(error: Error): void } | undefined;
  #chunks: Buffer[] = [];
  #size = 0;
  #patience = 0;
  #head: { status: number; start: number; end: number } | undefined;

  constructor(host: string, port: number) {
    const callback = (size: number) => {
      this.#receive(Buffer.from(readBuffer.subarray(0, size)));
      return true;
    };
    this.socket = connect({ host, port, noDelay: true, onread: { buffer: readBuffer, callback } })
      .on("timeout", () => this.socket.destroy())
      .on("error", (error) => this.#caller?.reject(error))
      .on("close", () => this.#caller?.reject(new Error("the connection was closed")));
  }

  exchange(head: string, body: string, patience: number): Promise<Reply> {
    if (patience !== this.#patience) ownTimer(() => this.socket.setTimeout(patience));
    this.#patience = patience;
    return new Promise((resolve, reject) => {
      this.#caller = { resolve, reject };
      this.socket.ref();
      this.socket.write(head + body);
    });
  }

  #received(): Buffer {
    return this.#chunks.length === 1 ? (this.#chunks[0] as Buffer) : Buffer.concat(this.#chunks);
  }

  #receive(chunk: Buffer): void {
    this.#chunks.push(chunk);
    this.#size += chunk.length;
    if (!this.#head) {
      const received = this.#received();
      const end = received.indexOf("\r\n\r\n");
      if (end < 0 && this.#size < MAX_HEAD) return;
      const head = /^HTTP\/1\.[01] (\d{3}).*?\r\ncontent-length: *(\d+)/is.exec(
        received.toString("latin1", 0, end),
      );
      if (!head) {
        const shown = JSON.stringify(received.toString("latin1", 0, 60));
        this.socket.destroy(new Refused(`AGENTRUN_URL is not a runtime's: it answered ${shown}`));
        return;
      }
      this.#head = { status: Number(head[1]), start: end + 4, end: end + 4 + Number(head[2]) };
    }
    if (this.#size < this.#head.end) return;
    this.#caller?.resolve({ status: this.#head.status, body: this.#received().subarray(this.#head.start) });
    this.#caller = this.#head = undefined;
    this.#chunks = [];
    this.#size = 0;
    this.socket.unref();
  }
}

export class Transport {
  readonly #host: string;
  readonly #port: number;
  readonly #keyPrefix = randomBytes(16).toString("hex");
  readonly #open = new Set<Connection>();
  readonly #idle: Connection[] = [];
  #calls = 0;
  #isClosed = false;

  constructor(url: string) {
    const address = /^http:\/\/\[?([^/[\]]+?)\]?:(\d{1,5})\/?$/.exec(url);
    if (!address?.[1] || Number(address[2]) > 65535) {
      throw new NotInRun(`AGENTRUN_URL must look like http://127.0.0.1:PORT, not "${url}"`);
    }
    this.#host = address[1];
    this.#port = Number(address[2]);
  }

  /**
   * Sends the call, with one Idempotency-Key, until the runtime gives an answer other than 503. A wait may be held
   * for `heldFor` milliseconds, which would start again if it were sent again.
   */
  async send(method: string, path: string, body = "", heldFor = 0): Promise<Reply> {
    const size = Buffer.byteLength(body);
    // The runtime would hang up on an oversized body, which would look like an outage.
    if (size > MAX_BODY_BYTES) {
      throw new Refused(
        `the call has ${size} bytes, and the limit is ${MAX_BODY_BYTES >> 20} MiB`,
        "tooLarge",
      );
    }
    const head =
      `${method} ${path} HTTP/1.1\r\nHost: localhost\r\n` +
      `Idempotency-Key: ${this.#keyPrefix}${this.#calls++}\r\nContent-Length: ${size}\r\n\r\n`;
    let unreachableSince: number | undefined;
    for (let delay = 1; !this.#isClosed; delay = Math.min(delay * 2, MAX_PAUSE)) {
      const began = now();
      let lastError: unknown;
      try {
        const reply = await this.#sendOnce(head, body, Math.min(RESEND_AFTER + heldFor, LONGEST_TIMER));
        if (reply.status !== 503) return reply;
        lastError = refusalOf(reply);
      } catch (error) {
        if (error instanceof Refused) throw error;
        lastError = error;
      }
      // A runtime that held the call for a while was reachable, so the outage counts from now.
      if (unreachableSince === undefined || now() - began > GIVE_UP_AFTER / 10) unreachableSince = now();
      if (now() - unreachableSince > GIVE_UP_AFTER) {
        const address = `${this.#host}:${this.#port}`;
        throw new RuntimeUnreachable(`the runtime at ${address} does not answer: ${messageOf(lastError)}`);
      }
      await pause(delay);
    }
    throw new Stop();
  }

  async #sendOnce(head: string, body: string, patience: number): Promise<Reply> {
    let connection = this.#idle.pop();
    while (connection?.socket.destroyed) connection = this.#idle.pop();
    connection ??= this.#connect();
    const reply = await connection.exchange(head, body, patience);
    if (reply.status === 200 && this.#idle.length < MAX_IDLE) this.#idle.push(connection);
    else connection.socket.destroy();
    return reply;
  }

  #connect(): Connection {
    const connection = new Connection(this.#host, this.#port);
    this.#open.add(connection);
    connection.socket.on("close", () => this.#open.delete(connection));
    return connection;
  }

  /** Makes every pending and later call throw `Stop`. */
  close(): void {
    this.#isClosed = true;
    for (const connection of this.#open) connection.socket.destroy();
  }
}
