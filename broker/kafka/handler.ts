import type { Address } from "../../host/mod.ts";
import type { Api, RequestOf, ResponseInput } from "../../protocol/api.ts";
import type { Login } from "../security/login.ts";
import type { Services } from "../services.ts";
import type { Needs, Permit } from "../security/needs.ts";
import type { ClientThrottle } from "./client_throttle.ts";
import type { FetchSessionCache } from "./fetch_session_cache.ts";
import type { ShareSessions } from "./share_sessions.ts";

/** One client connection, as handlers see it. */
export interface Session {
  /** The name of the listener that accepted it. */
  readonly listener: string;
  readonly localAddress: Address;
  readonly remoteAddress: Address;
  readonly login: Login;
  /** Aborted once the client can send no more, so that a parked request need not wait on. */
  readonly ended: AbortSignal;
  readonly fetchSessions: FetchSessionCache;
  readonly shareSessions: ShareSessions;
  readonly throttle: ClientThrottle;
  /** Keeps the running request's bytes as they are, and starts no later request, until `work` ends. It must not reject. */
  holdFor(work: Promise<void>): void;
}

export interface Call {
  readonly version: number;
  readonly clientId: string | null;
  readonly session: Session;
  /** When the request began to run, by the monotonic clock. */
  readonly startMs: number;
  /** A handler that needs "nothing" does not get this. */
  readonly permit: Permit;
}

/** What a handler may return in place of a response. */
export const NO_REPLY = Symbol("no reply");
export const CLOSE_CONNECTION = Symbol("hang up");

export type Reply<A extends Api = Api> = ResponseInput<A> | typeof NO_REPLY | typeof CLOSE_CONNECTION;

export interface Handler<A extends Api = Api> {
  readonly api: A;
  readonly needs: Needs<RequestOf<A>, ResponseInput<A>>;
  /**
   * True where the request has taken effect by the time that `handle` returns its promise. The connection's next such
   * request may then start while this one's reply is pending. All other requests run alone.
   */
  isPipelined(request: RequestOf<A>, services: Services): boolean;
  handle(request: RequestOf<A>, services: Services, call: Call): Reply<A> | Promise<Reply<A>>;
}

export function handler<A extends Api>(
  api: A,
  needs: Needs<RequestOf<A>, ResponseInput<A>>,
  handle: Handler<A>["handle"],
  { isPipelined }: Pick<Handler<A>, "isPipelined"> = { isPipelined: () => false },
): Handler<A> {
  return { api, needs, handle, isPipelined };
}
