import { Alarm } from "../../host/async.ts";
import { logBug } from "../../host/log_bug.ts";
import { type Address, type Connection, formatAddress } from "../../host/mod.ts";
import { FrameSizeError } from "../../protocol/frames.ts";
import { MalformedError } from "../../protocol/reader.ts";
import type { Login } from "../security/login.ts";
import type { Services } from "../services.ts";
import { ClientThrottle } from "./client_throttle.ts";
import type { ConnectionSlot } from "./connection_limits.ts";
import { dispatch } from "./dispatch.ts";
import type { FetchSessionCache } from "./fetch_session_cache.ts";
import type { Session } from "./handler.ts";
import type { DecompressionThrottle } from "./decompression_throttle.ts";
import { type ReplyListener, ReplyQueue } from "./reply_queue.ts";
import type { ShareSessions } from "./share_sessions.ts";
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
  readonly shareSessions: ShareSessions;
}

/** One Kafka client's socket. Requests take effect in the order of arrival, and are answered in that order. */
export class ClientConnection implements Session, ReplyListener {
  readonly localAddress: Address;
  readonly remoteAddress: Address;
  readonly throttle: ClientThrottle;
  readonly #ended = new AbortController();
  readonly #replies: ReplyQueue;
  #isClosed = false;
  #isThrottled = false;
  /** What the running request has yet to do with its bytes. */
  readonly #holds: Promise<void>[] = [];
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
    this.throttle = new ClientThrottle(services.quotas, this.ended);
    this.#replies = new ReplyQueue(connection, shared.unread, this);
    this.#lastActiveMs = services.host.clock.monotonicMs();
    this.#idleAlarm = new Alarm(services.host.clock, () => this.#closeIfIdle());
  }

  get ended(): AbortSignal {
    return this.#ended.signal;
  }

  get isClosed(): boolean {
    return this.#isClosed;
  }

  get fetchSessions(): FetchSessionCache {
    return this.shared.fetchSessions;
  }

  get shareSessions(): ShareSessions {
    return this.shared.shareSessions;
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
      this.onFault(error);
    }
    this.#ended.abort();
    await this.#repliesBelow(1);
    this.close();
  }

  holdFor(work: Promise<void>): void {
    this.#holds.push(work);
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
      isReceiving: () => !this.#onReplySent && !this.#isThrottled && this.#holds.length === 0,
      evict: () => this.closeBecause("its request stalled while memory was short"),
    };
    const maxBytes = () =>
      this.login.access ? this.services.config.settings["socket.request.max.bytes"] : MAX_UNAUTHENTICATED_BYTES;
    let isUnconfirmed = true;
    // A client whose request is arriving, or waits for memory, is not idle. If it stalls, the lender closes it.
    let isBorrowing = false;
    const confirm = () => {
      if (isUnconfirmed && this.login.access) this.slot.confirm(() => isBorrowing ? 0 : this.#idleMs);
      isUnconfirmed = !this.login.access;
    };
    using frames = requestFrames(this.connection, maxBytes(), borrower, this.services, () => {
      isBorrowing = true;
      confirm();
    });
    const { throttle } = this.shared;
    let wasPipelined = false;
    let wasQuick = false;
    // The socket is read while a request runs, because only a read notices that the client has disconnected.
    for (let frame; (frame = frames.buffered() ?? await frames.read());) {
      const request = dispatch(frame, this.services, this);
      const mayOverlap = request.pipelined && wasPipelined && this.#replies.unsentBytes < MAX_UNSENT_BYTES;
      const limit = mayOverlap ? MAX_PENDING_REPLIES : 1;
      if (this.throttle.muted) await this.throttle.muted;
      if (this.#replies.length >= limit) await this.#repliesBelow(limit);
      if (request.mayDecompress && !wasQuick && throttle.isBusy && !this.#isClosed) await this.#awaitTurn();
      if (this.#isClosed) return;
      wasPipelined = request.pipelined;
      const startMs = this.#lastActiveMs = this.services.host.clock.monotonicMs();
      this.#replies.run(request, startMs);
      if (request.mayDecompress) wasQuick = throttle.account(startMs);
      if (this.#holds.length > 0) {
        await Promise.all(this.#holds);
        this.#holds.length = 0;
      }
      if (this.throttle.muted) frames.borrowNothingUntil(this.throttle.muted);
      if (this.#replies.length >= MAX_PENDING_REPLIES) {
        // The wait may be for replicas, and so must keep no memory from other clients.
        const drained = this.#repliesBelow(MAX_PENDING_REPLIES);
        frames.borrowNothingUntil(drained);
        await drained;
      }
      // A login has taken effect by now, whatever became of its reply.
      if (this.login.hasFailed) return;
      frames.limitFramesTo(maxBytes());
      isBorrowing = false;
      confirm();
    }
  }

  async #awaitTurn(): Promise<void> {
    this.#isThrottled = true;
    await this.shared.throttle.turn();
    this.#isThrottled = false;
  }

  onSent(): void {
    this.#lastActiveMs = this.services.host.clock.monotonicMs();
    this.#onReplySent?.();
  }

  async #repliesBelow(count: number): Promise<void> {
    while (this.#replies.length >= count) await new Promise<void>((resolve) => this.#onReplySent = resolve);
    this.#onReplySent = undefined;
  }

  /** A muted connection is not read, so its client may be long gone. It therefore gives way to a new one like any other. */
  get #idleMs(): number {
    const isWaitingForUs = this.#replies.length > 0 && !this.#replies.isSending;
    return isWaitingForUs ? 0 : this.services.host.clock.monotonicMs() - this.#lastActiveMs;
  }

  #closeIfIdle(): void {
    const maxIdleMs = this.services.config.settings["connections.max.idle.ms"];
    if (maxIdleMs <= 0) return;
    const idleMs = this.throttle.muted && !this.#replies.isSending ? 0 : this.#idleMs;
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
  onFault(error: unknown): void {
    if (error instanceof FrameSizeError) this.#warnOfClosing(explainFrameSize(error, this.login));
    else if (error instanceof MalformedError || error instanceof SpoolError) this.#warnOfClosing(error.message);
    else logBug(this.services.host.logger, "A request", error);
  }
}

/** The first four bytes of another protocol read as an absurd length. */
function explainFrameSize({ length, message }: FrameSizeError, { access, securityProtocol }: Login): string {
  if (length >>> 16 === 0x1603) {
    return `it speaks TLS, and this listener is plain; the client needs security.protocol=${securityProtocol}`;
  }
  const start = String.fromCharCode(length >>> 24, length >>> 16 & 0xff, length >>> 8 & 0xff, length & 0xff);
  if (["GET ", "POST", "PUT ", "HEAD"].includes(start)) return "it speaks HTTP, and this is the Kafka port";
  return `${message} (${access ? "socket.request.max.bytes" : "before a login"})`;
}
