import type { Connection } from "../../host/mod.ts";
import { type Part, Writer } from "../../protocol/writer.ts";
import type { PendingRequest } from "./dispatch.ts";
import { CLOSE_CONNECTION, type Reply } from "./handler.ts";
import type { Recipient, UnreadReplies } from "./unread_replies.ts";

export interface ReplyListener extends Recipient {
  readonly isClosed: boolean;
  onSent(): void;
  /** A request has failed, or its reply could not be encoded. */
  onFault(error: unknown): void;
  close(): void;
}

interface Owed {
  readonly request: PendingRequest;
  reply?: Reply;
}

/** Sends a connection's replies in the order of its requests. Those that are ready together share a write. */
export class ReplyQueue {
  /** Those that are not encoded yet. */
  readonly #owed: Owed[] = [];
  /** It is used again, since a buffer of its own would cost a small reply more than all else. */
  #outbox?: Writer;
  #outboxCount = 0;
  #sendingCount = 0;
  #sendingBytes = 0;
  #isSending = false;
  /** Set once a request has asked to hang up. The replies before its own still go out. */
  #isClosing = false;

  constructor(
    private readonly connection: Connection,
    private readonly unread: UnreadReplies,
    private readonly listener: ReplyListener,
  ) {}

  /** How many requests have begun whose replies have not been sent. */
  get length(): number {
    return this.#owed.length + this.#outboxCount + this.#sendingCount;
  }

  get unsentBytes(): number {
    return this.#sendingBytes + (this.#outbox?.totalLength ?? 0);
  }

  get isSending(): boolean {
    return this.#isSending;
  }

  run(request: PendingRequest, nowMs: number): void {
    const owed: Owed = { request };
    const fail = (error: unknown) => {
      this.listener.onFault(error);
      this.#settle(owed, CLOSE_CONNECTION);
    };
    this.#owed.push(owed);
    try {
      const reply = request.run(nowMs);
      if (reply instanceof Promise) reply.then((reply) => this.#settle(owed, reply), fail);
      else this.#settle(owed, reply);
    } catch (error) {
      fail(error);
    }
  }

  #settle(owed: Owed, reply: Reply): void {
    owed.reply = reply;
    while (this.#owed[0]?.reply) {
      this.#encode(this.#owed.shift()!);
      this.#outboxCount++;
    }
    if (this.#outboxCount > 0 && !this.#isSending) this.#send();
  }

  #encode({ request, reply }: Owed): void {
    const outbox = this.#outbox ??= new Writer();
    const start = outbox.mark();
    try {
      request.finish(outbox, reply!);
    } catch (error) {
      this.listener.onFault(error);
      reply = CLOSE_CONNECTION;
    }
    this.#isClosing ||= reply === CLOSE_CONNECTION;
    if (this.#isClosing) release(outbox.rewind(start));
  }

  async #send(): Promise<void> {
    this.#isSending = true;
    if (this.#owed.length > 0) await undefined; // Lets the other replies that the same sync released join in.
    while (this.#outboxCount > 0) {
      const outbox = this.#outbox!;
      const parts = outbox.toParts();
      let hangsUp = this.#isClosing;
      this.#sendingCount = this.#outboxCount;
      this.#sendingBytes = outbox.totalLength;
      this.#outbox = undefined;
      this.#outboxCount = 0;
      this.unread.add(this.listener, parts);
      try {
        if (parts.length > 0 && !this.listener.isClosed) await this.connection.send(parts);
      } catch {
        hangsUp = true;
      }
      this.unread.remove(this.listener);
      release(outbox.clear());
      this.#outbox ??= outbox;
      this.#sendingCount = this.#sendingBytes = 0;
      if (hangsUp) this.listener.close();
      this.listener.onSent();
    }
    this.#isSending = false;
  }
}

function release(parts: readonly Part[]): void {
  for (const part of parts) if (!(part instanceof Uint8Array)) part[Symbol.dispose]();
}
