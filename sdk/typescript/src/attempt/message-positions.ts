// Tracks how far this attempt has got in each queue of messages, so that none is skipped or handled twice.

import { Permanent } from "../base/errors.js";

/** What an inbox is stored as. */
export interface Cursor {
  key: string;
  handled: number;
}

interface Position {
  handled: number;
  /** What is happening to the message after those. It is open from its arrival to its reply. */
  next: "idle" | "awaited" | "open";
}

let inState: Cursor[] | undefined;

/** Called for an inbox that is being encoded or decoded, so that one is found however deep it is in a state. */
export function noteStored({ key, handled }: Cursor): void {
  inState?.push({ key, handled });
}

function collecting<T>(convert: () => T): [T, Cursor[]] {
  inState = [];
  try {
    return [convert(), inState];
  } finally {
    inState = undefined;
  }
}

export class MessagePositions {
  readonly #positions = new Map<string, Position>();

  /** Waits for the message after the cursor, which is open afterwards. */
  async receive<T>({ key, handled }: Cursor, wait: () => Promise<T>): Promise<T> {
    const known = this.#positions.get(key);
    if (known?.next === "awaited") throw new Permanent(`the next message of "${key}" is awaited already`);
    if (known?.next === "open") {
      throw new Permanent(
        `message ${known.handled + 1} of "${key}" has no reply yet. Call the inbox's reply() before the next ` +
          "message, with no argument if there is nothing to say",
      );
    }
    if (known && handled < known.handled) {
      throw new Permanent(
        `message ${handled + 1} of "${key}" has been handled, and this Inbox would give it again. Use one Inbox ` +
          "for a key, and the one in the state if the agent resumes from a checkpoint",
      );
    }
    this.#positions.set(key, { handled, next: "awaited" });
    try {
      const message = await wait();
      this.#positions.set(key, { handled, next: "open" });
      return message;
    } catch (error) {
      this.#positions.set(key, { handled, next: "idle" });
      throw error;
    }
  }

  /** Counts the open message, which must be the one after the cursor, as handled. */
  close({ key, handled }: Cursor): void {
    const known = this.#positions.get(key);
    if (known?.next !== "open" || known.handled !== handled)
      throw new Permanent(`the Inbox "${key}" has no message to reply to; each takes one reply`);
    this.#positions.set(key, { handled: handled + 1, next: "idle" });
  }

  /** Decodes a checkpoint's state, and notes where its inboxes are. */
  resume<T>(decode: () => T): T {
    const [state, cursors] = collecting(decode);
    for (const { key, handled } of cursors) {
      const known = this.#positions.get(key);
      if (!known || (known.next === "idle" && known.handled < handled))
        this.#positions.set(key, { handled, next: "idle" });
    }
    return state;
  }

  /** Encodes the state of `checkpoint`, and refuses one that a resume would get wrong. */
  save<T>(checkpoint: string, encode: () => T): T {
    const [encoded, cursors] = collecting(encode);
    for (const [key, { handled, next }] of this.#positions) {
      if (next === "open") {
        throw new Permanent(
          `${checkpoint} comes before the reply to message ${handled + 1} of "${key}", which a resume would ` +
            "handle again. Reply first",
        );
      }
      if (handled && !cursors.some((it) => it.key === key && it.handled === handled)) {
        throw new Permanent(
          `the state of ${checkpoint} lacks the Inbox that has read "${key}", so a resume would handle its ` +
            "messages again. Keep that Inbox in the state",
        );
      }
    }
    return encoded;
  }
}
