import type { Clock } from "../../host/mod.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import type { ListenerConfig } from "../config/mod.ts";
import type { SecurityProtocol } from "../config/value_types.ts";
import type { UserState } from "../metadata/records.ts";
import type { Access } from "./access.ts";
import { ANONYMOUS, type Guard } from "./guard.ts";
import { type Exchange, exchange, type Mechanism } from "./sasl.ts";

/**
 * How far one Kafka connection has got in saying who it is. Where the listener limits a session's lifetime, the client
 * repeats its login on the same connection, as the same user and by the same mechanism (KIP-368).
 */
export class Login {
  /** Set once the client may make requests. */
  access?: Access;
  /** A connection gets only one attempt to log in. */
  hasFailed = false;
  /** After version 0 of the handshake, tokens come as frames of their own. */
  expectsBareToken = false;
  #session?: { readonly user: UserState; readonly mechanism: Mechanism; readonly startMs: number };
  /** From a handshake to the end of its exchange. */
  #pending?: { readonly mechanism: Mechanism; exchange?: Exchange };

  constructor(
    private readonly guard: Guard,
    private readonly clock: Clock,
    private readonly listener: ListenerConfig,
    private readonly host: string,
    /**
     * The subject of the client's certificate. If the listener demands a SASL login too, the login names the client
     * instead.
     */
    subject = ANONYMOUS,
  ) {
    if (!guard.demandsLogin(listener)) this.access = guard.accessOf(subject, host);
  }

  /** The mechanisms by which the client may log in now. */
  get mechanisms(): readonly Mechanism[] {
    if (!this.access) return this.listener.mechanisms;
    return this.#session && this.listener.sessionLifetimeMs > 0 ? [this.#session.mechanism] : [];
  }

  /** The lifetime of a session that has just begun. Zero means that it has no end. */
  get lifetimeMs(): number {
    return this.#pending ? 0 : this.listener.sessionLifetimeMs;
  }

  get isExpired(): boolean {
    const { sessionLifetimeMs } = this.listener;
    return sessionLifetimeMs > 0 && this.#session !== undefined &&
      this.clock.monotonicMs() - this.#session.startMs > sessionLifetimeMs;
  }

  get isRevoked(): boolean {
    return this.#session !== undefined && !this.guard.isCurrent(this.#session.user);
  }

  get securityProtocol(): SecurityProtocol {
    return this.guard.protocolOf(this.listener);
  }

  choose(wanted: string, { hasBareTokens }: { hasBareTokens: boolean }): ErrorCode {
    if (this.#pending || (this.access && this.mechanisms.length === 0)) return ErrorCode.IllegalSaslState;
    const mechanism = this.mechanisms.find((mechanism) => mechanism === wanted);
    this.#pending = mechanism && { mechanism };
    this.hasFailed = !mechanism;
    this.expectsBareToken = hasBareTokens;
    return mechanism ? ErrorCode.None : ErrorCode.UnsupportedSaslMechanism;
  }

  /** Returns the token to send back, or throws a `KafkaError`. */
  answer(bytes: Uint8Array): Uint8Array {
    const pending = this.#pending;
    if (this.access && !pending) {
      throw new KafkaError(ErrorCode.IllegalSaslState, "This connection needs no further login");
    }
    this.hasFailed = true;
    if (!pending) throw new KafkaError(ErrorCode.IllegalSaslState, "SaslHandshake must come first");
    const token = new TextDecoder().decode(bytes);
    const step = (pending.exchange ??= exchange(pending.mechanism, token, this.guard, this.host)).next(token);
    if (step.done) this.#beginSession(step.value.user, pending.mechanism);
    this.hasFailed = false;
    return new TextEncoder().encode(step.done ? step.value.reply : step.value);
  }

  #beginSession(user: UserState, mechanism: Mechanism): void {
    if (this.#session && this.#session.user.id !== user.id) {
      throw new KafkaError(ErrorCode.SaslAuthenticationFailed, "A connection cannot change its user");
    }
    this.#session = { user, mechanism, startMs: this.clock.monotonicMs() };
    this.#pending = undefined;
    this.access = this.guard.accessOf(user, this.host);
    this.expectsBareToken = false;
  }
}
