/** Keeps HTTP connections within their part of the memory and of the descriptors, by closing those that are idle. */
import { Alarm } from "../../host/async.ts";
import { LogLimiter } from "../../host/log_limiter.ts";
import type { MemoryShare } from "../../host/memory_share.ts";
import type { Address, Host, HttpListener, HttpSocket } from "../../host/mod.ts";
import type { MemoryShares } from "../base/memory_budget.ts";
import { BackedUpSockets } from "./backed_up_sockets.ts";
import { HttpCode, HttpError } from "./errors.ts";
import { jsonReply } from "./formats.ts";

/** Resident bytes for each connection, with a few requests behind it. */
const COSTS = { plain: 20 * 1024, tls: 44 * 1024 };
/** Of the share, whatever Kafka connections hold. */
const ASSURED_FRACTION = 1 / 3;
/** Nothing tells of a new connection, so they are counted this often, and sooner while requests come or room is short. */
const QUIET_REVIEW_MS = 1000;
const BUSY_REVIEW_MS = 100;
/** A connection that has been used more lately than this is never closed. */
const MIN_IDLE_MS = 500;
const WARNING_RATE = { lines: 1, intervalMs: 60_000 };
/** The second name of each is Strimzi's. */
export const PROBE = /^\w+:\/\/[^/]+\/(healthz|healthy|readyz|ready)$/;

type Respond = (request: Request, from: Address) => Response | Promise<Response>;

export class HttpConnections implements Disposable {
  #heldBytes = 0;
  /** While there are too many and none is idle: the remote ports of those that are still served. */
  #served?: Set<number>;
  #lastPorts = new Set<number>();
  /** Those that were told to close. Deno leaves that to the client. */
  #dismissed = new Set<number>();
  readonly #newPorts = new Set<number>();
  /** How many more may come before they are counted at once. */
  #spareCount = 0;
  #limit = "";
  #review?: Alarm;
  readonly #warnings: LogLimiter;
  readonly #share: MemoryShare;
  readonly #backedUp: BackedUpSockets;

  constructor(
    private readonly host: Pick<Host, "clock" | "logger">,
    shares: Pick<MemoryShares, "connections" | "replies">,
    private readonly maxDescriptors: () => number,
  ) {
    this.#share = shares.connections;
    this.#backedUp = new BackedUpSockets(shares.replies);
    this.#warnings = new LogLimiter(host.clock, WARNING_RATE);
  }

  watch({ sockets }: HttpListener, isTls: boolean): void {
    if (!sockets) return;
    this.#review = new Alarm(this.host.clock, () => this.#keepWithinLimits(sockets(), isTls ? COSTS.tls : COSTS.plain));
    this.#review.ringWithin(0);
  }

  /** Answers a request. If there is no room for its connection, only a probe is served, and the reply ends the connection. */
  admit(request: Request, from: Address, respond: Respond): Response | Promise<Response> {
    const isFlood = this.#review && !this.#lastPorts.has(from.port) &&
      this.#newPorts.add(from.port).size > this.#spareCount;
    this.#review?.ringWithin(isFlood ? 0 : BUSY_REVIEW_MS);
    if (this.#review && request.method === "GET") this.#backedUp.noteRead(request, from.port);
    if (!this.#served || this.#served.has(from.port)) return respond(request, from);
    const error = new HttpError(HttpCode.Unavailable, `Too many HTTP connections are in use. ${this.#limit}`);
    const reply = PROBE.test(request.url) ? respond(request, from) : jsonReply(error, error.status);
    return Promise.resolve(reply).then((reply) => {
      reply.headers.set("connection", "close");
      this.#dismissed.add(from.port);
      return reply;
    });
  }

  [Symbol.dispose](): void {
    this.#review?.[Symbol.dispose]();
    this.#backedUp[Symbol.dispose]();
    this.#share.release(this.#heldBytes);
    this.#heldBytes = 0;
  }

  /** Returns the rest. */
  #closeDismissed(sockets: HttpSocket[]): HttpSocket[] {
    const dismissed = this.#dismissed;
    this.#dismissed = new Set();
    return sockets.filter(({ remotePort, idleMs, close }) => {
      if (!dismissed.has(remotePort)) return true;
      if (idleMs === undefined) return this.#dismissed.add(remotePort);
      close();
      return false;
    });
  }

  #keepWithinLimits(found: HttpSocket[], costBytes: number): void {
    const sockets = this.#backedUp.review(this.#closeDismissed(found));
    const maxByMemory = Math.floor(this.#share.roomFor(this.#heldBytes, ASSURED_FRACTION) / costBytes);
    const max = Math.min(maxByMemory, Math.floor(this.maxDescriptors()));
    if (sockets.length > max) {
      this.#limit = max === maxByMemory ? this.#share.refuse() : "Descriptors are short; raise ulimit -n";
      if (this.#warnings.admit()) {
        this.host.logger.warn(`Closing idle HTTP connections, since there are more than ${max}. ${this.#limit}`);
      }
      sockets.sort((a, b) => (a.idleMs ?? 0) - (b.idleMs ?? 0));
      while (sockets.length > max && (sockets.at(-1)!.idleMs ?? 0) >= MIN_IDLE_MS) sockets.pop()!.close();
    }
    // Those that came before the last count keep their place, so that a flood takes none from a busy client.
    this.#served = sockets.length > max ? this.#served ?? this.#lastPorts : undefined;
    this.#lastPorts = new Set(sockets.map(({ remotePort }) => remotePort));
    this.#newPorts.clear();
    this.#spareCount = Math.max(max / 8, max - sockets.length);
    this.#share.release(this.#heldBytes);
    this.#share.take(this.#heldBytes = sockets.length * costBytes);
    this.#review!.ringWithin(sockets.length > max / 2 || !this.#backedUp.isEmpty ? BUSY_REVIEW_MS : QUIET_REVIEW_MS);
  }
}
