import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import type { ListenerConfig } from "../config/mod.ts";
import type { UserState } from "../metadata/records.ts";
import type { Access } from "./access.ts";
import { ANONYMOUS, type Guard } from "./guard.ts";
import { type Exchange, exchange, type Mechanism } from "./sasl.ts";

/** How far one Kafka connection has got in saying who it is. */
export class Login {
  /** Set once it may make requests. */
  access?: Access;
  /** A connection gets one try. */
  hasFailed = false;
  /** After version 0 of the handshake, tokens come as frames of their own. */
  expectsBareToken = false;
  #user?: UserState;
  #mechanism?: Mechanism;
  #exchange?: Exchange;

  constructor(
    private readonly guard: Guard,
    private readonly listener: ListenerConfig,
    private readonly host: string,
    /** Of the client's certificate. Where a login is demanded too, that names the client. */
    subject = ANONYMOUS,
  ) {
    if (!guard.demandsLogin(listener)) this.access = guard.accessOf(subject, host);
  }

  get mechanisms(): readonly Mechanism[] {
    return this.access ? [] : this.listener.mechanisms;
  }

  get isRevoked(): boolean {
    return this.#user !== undefined && !this.guard.isCurrent(this.#user);
  }

  choose(wanted: string, { hasBareTokens }: { hasBareTokens: boolean }): ErrorCode {
    if (this.access || this.#mechanism) return ErrorCode.IllegalSaslState;
    this.#mechanism = this.mechanisms.find((mechanism) => mechanism === wanted);
    this.hasFailed = !this.#mechanism;
    this.expectsBareToken = hasBareTokens;
    return this.#mechanism ? ErrorCode.None : ErrorCode.UnsupportedSaslMechanism;
  }

  /** Returns the token to send back, or throws a `KafkaError`. */
  answer(bytes: Uint8Array): Uint8Array {
    if (this.access) throw new KafkaError(ErrorCode.IllegalSaslState, "This connection needs no further login");
    this.hasFailed = true;
    if (!this.#mechanism) throw new KafkaError(ErrorCode.IllegalSaslState, "SaslHandshake must come first");
    const token = new TextDecoder().decode(bytes);
    const step = (this.#exchange ??= exchange(this.#mechanism, token, this.guard, this.host)).next(token);
    this.hasFailed = false;
    if (!step.done) return new TextEncoder().encode(step.value);
    this.#user = step.value.user;
    this.access = this.guard.accessOf(this.#user, this.host);
    this.expectsBareToken = false;
    return new TextEncoder().encode(step.value.reply);
  }
}
