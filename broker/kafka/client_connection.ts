import { Alarm } from "../../host/async.ts";
import { logBug } from "../../host/log_bug.ts";
import { type Address, type Connection, formatAddress } from "../../host/mod.ts";
import { FrameSizeError } from "../../protocol/frames.ts";
import { MalformedError } from "../../protocol/reader.ts";
import type { Part } from "../../protocol/writer.ts";
import type { Login } from "../security/login.ts";
import type { Services } from "../services.ts";
import type { ConnectionSlot } from "./connection_limits.ts";
import { dispatch, type Outcome } from "./dispatch.ts";
import type { FetchSessionCache } from "./fetch_session_cache.ts";
import { CLOSE_CONNECTION, type Session } from "./handler.ts";
import type { DecompressionThrottle } from "./decompression_throttle.ts";
import { requestFrames, SpoolError } from "./spool.ts";
import type { UnreadReplies } from "./unread_replies.ts";

/** With this many replies owed, the socket is not read: that is how a slow disk slows a producer down. */
const MAX_PENDING_REPLIES = 256;
/** The socket is not read either while this many bytes of replies are waiting to be sent. */
const MAX_UNSENT_BYTES = 1024 * 1024;
/**
 * The largest request before a login. It fits the connection's own buffer, so an unauthenticated client borrows no
 * memory.
 */
const MAX_UNAUTHENTICATED_BYTES = 4092;
const LOGIN_TIMEOUT_MS = 15_000;

/** What all connections of a broker share. */
export interface SharedLimits {
  warn(message: string): void;
  readonly unread: UnreadReplies;
  readonly throttle: DecompressionThrottle;
  readonly fetchSessions: FetchSessionCache;
}

/** One Kafka client's socket. Requests take effect in the order of arrival, and are answered in that order. */
export class ClientConnection implements Session {
  readonly localAddress: Address;
  readonly remoteAddress: Address;
  readonly #ended = new AbortController();
  readonly #replies: { outcome?: Outcome }[] = [];
  #unsentBytes = 0;
  #isSending = false;
  #isClosed = false;
  #isThrottled = false;
  #onReplySent?: () => void;
  #lastActiveMs: number;
  readonly #idleAlarm: Alarm;

  constructor(
    private readonly connection: Connection,
    readonly listener: string,
    readonly login: Login,
    private readonly slot: ConnectionSlot,
    private readonly services: Services,
    private readonly shared: SharedLimits,
  ) {
    this.localAddress = connection.localAddress;
    this.remoteAddress = connection.remoteAddress;
    this.#lastActiveMs = services.host.clock.monotonicMs();
    this.#idleAlarm = new Alarm(services.host.clock, () => this.#closeIfIdle());
  }

  get ended(): AbortSignal {
    return this.#ended.signal;
  }

  get fetchSessions(): FetchSessionCache {
    return this.shared.fetchSessions;
  }

  /** Resolves once the connection is closed and none of its requests is running. */
  async serve(): Promise<void> {
    this.#closeIfIdle();
    using _timer = this.login.access ? undefined : this.services.host.clock.after(
      LOGIN_TIMEOUT_MS,
      () => this.login.access || this.closeBecause("it did not log in in time"),
    );
    try {
      await this.#readRequests();
    } catch (error) {
      this.#report(error);
    }
    this.#ended.abort();
    await this.#repliesBelow(1);
    this.close();
  }

  close(): void {
    this.#isClosed = true;
    this.#idleAlarm[Symbol.dispose]();
    this.#ended.abort();
    this.connection.close();
  }

  async #readRequests(): Promise<void> {
    const borrower = {
      ended: this.ended,
      isReceiving: () => !this.#onReplySent && !this.#isThrottled,
      evict: () => this.closeBecause("its request stalled while memory was short"),
    };
    const maxBytes = () =>
      this.login.access ? this.services.config.settings["socket.request.max.bytes"] : MAX_UNAUTHENTICATED_BYTES;
    using frames = requestFrames(this.connection, maxBytes(), borrower, this.services);
    const { throttle } = this.shared;
    let wasPipelined = false;
    let wasQuick = false;
    let isUnconfirmed = true;
    // The socket is read while a request runs, because only a read notices that the client has disconnected.
    for (let frame; (frame = frames.buffered() ?? await frames.read());) {
      const request = dispatch(frame, this.services, this);
      const limit = request.pipelined && wasPipelined && this.#unsentBytes < MAX_UNSENT_BYTES ? MAX_PENDING_REPLIES : 1;
      if (this.#replies.length >= limit) await this.#repliesBelow(limit);
      if (request.mayDecompress && !wasQuick && throttle.isBusy && !this.#isClosed) await this.#awaitTurn();
      if (this.#isClosed) return;
      wasPipelined = request.pipelined;
      this.#lastActiveMs = this.services.host.clock.monotonicMs();
      this.#replyWith(request.run());
      if (request.mayDecompress) wasQuick = throttle.account(this.#lastActiveMs);
      // A login has taken effect by now, whatever became of its reply.
      if (this.login.hasFailed) return;
      frames.limitFramesTo(maxBytes());
      if (isUnconfirmed && this.login.access) this.slot.confirm();
      isUnconfirmed = !this.login.access;
    }
  }

  async #awaitTurn(): Promise<void> {
    this.#isThrottled = true;
    await this.shared.throttle.turn();
    this.#isThrottled = false;
  }

  #replyWith(running: Promise<Outcome>): void {
    const reply: { outcome?: Outcome } = {};
    const settle = (outcome: Outcome) => {
      reply.outcome = outcome;
      if (outcome !== CLOSE_CONNECTION) this.#unsentBytes += sizeOf(outcome);
      if (!this.#isSending) this.#sendReplies();
    };
    this.#replies.push(reply);
    running.then(settle, (error) => {
      this.#report(error);
      settle(CLOSE_CONNECTION);
    });
  }

  async #sendReplies(): Promise<void> {
    this.#isSending = true;
    await undefined; // Lets the other replies that the same sync released share the write.
    while (this.#replies[0]?.outcome) {
      const parts: Part[] = [];
      let count = 0;
      let hangUp = false;
      for (let outcome; !hangUp && (outcome = this.#replies[count]?.outcome); count++) {
        if (outcome === CLOSE_CONNECTION) hangUp = true;
        else for (const part of outcome) parts.push(part);
      }
      this.shared.unread.add(this, parts);
      try {
        if (parts.length > 0 && !this.#isClosed) await this.connection.send(parts);
      } catch {
        hangUp = true;
      }
      this.shared.unread.remove(this);
      for (const part of parts) if (!(part instanceof Uint8Array)) part[Symbol.dispose]();
      if (hangUp) this.close();
      this.#lastActiveMs = this.services.host.clock.monotonicMs();
      this.#replies.splice(0, count);
      this.#unsentBytes -= sizeOf(parts);
      this.#onReplySent?.();
    }
    this.#isSending = false;
  }

  async #repliesBelow(count: number): Promise<void> {
    while (this.#replies.length >= count) await new Promise<void>((resolve) => this.#onReplySent = resolve);
    this.#onReplySent = undefined;
  }

  #closeIfIdle(): void {
    const maxIdleMs = this.services.config.settings["connections.max.idle.ms"];
    if (maxIdleMs <= 0) return;
    const isWaitingForUs = this.#replies.length > 0 && !this.#isSending;
    const idleMs = isWaitingForUs ? 0 : this.services.host.clock.monotonicMs() - this.#lastActiveMs;
    if (idleMs >= maxIdleMs) this.close();
    else this.#idleAlarm.ringWithin(maxIdleMs - idleMs);
  }

  closeBecause(reason: string): void {
    if (!this.#isClosed) this.#warnOfClosing(reason);
    this.close();
  }

  #warnOfClosing(reason: string): void {
    this.shared.warn(`Closing the connection from ${formatAddress(this.remoteAddress)}: ${reason}`);
  }

  /** A fault in serving one request has changed no shared state half way, so it costs only this connection. */
  #report(error: unknown): void {
    if (error instanceof FrameSizeError) this.#warnOfClosing(explainFrameSize(error, this.login));
    else if (error instanceof MalformedError || error instanceof SpoolError) this.#warnOfClosing(error.message);
    else logBug(this.services.host.logger, "A request", error);
  }
}

function sizeOf(parts: readonly Part[]): number {
  return parts.reduce((sum, part) => sum + part.length, 0);
}

/** The first four bytes of another protocol read as an absurd length. */
function explainFrameSize({ length, message }: FrameSizeError, { access }: Login): string {
  if (length >>> 16 === 0x1603) return "it speaks TLS, and this listener is plain";
  const start = String.fromCharCode(length >>> 24, length >>> 16 & 0xff, length >>> 8 & 0xff, length & 0xff);
  if (["GET ", "POST", "PUT ", "HEAD"].includes(start)) return "it speaks HTTP, and this is the Kafka port";
  return `${message} (${access ? "socket.request.max.bytes" : "before a login"})`;
}
