/**
 * Authentication and authorization for both front ends. The `Guard` checks a login, which for Kafka comes by way of
 * `login.ts` and `sasl.ts`, and gives the caller an `Access`. That answers each question from the current ACLs, so a change
 * applies to open connections too. Every Kafka handler declares the permissions that it needs, in the terms of `needs.ts`.
 */
import type { Host } from "../../host/mod.ts";
import type { Acl } from "../../protocol/acl.ts";
import { ErrorCode, KafkaError, quote } from "../../protocol/errors.ts";
import { isSameSecret, MIN_ITERATIONS, type ScramMechanism, scramMechanisms, sign } from "../../protocol/scram.ts";
import type { BrokerConfig, ListenerConfig } from "../config/mod.ts";
import type { SecurityProtocol } from "../config/value_types.ts";
import { Image } from "../metadata/image.ts";
import { ADMIN, type UserState, type Verifier } from "../metadata/records.ts";
import { limitLog } from "../../host/log_limiter.ts";
import { Access, type Policy } from "./access.ts";
import { LoginLimits } from "./login_limits.ts";
import { isPasswordOf, SALT_BYTES } from "./verifiers.ts";

export const ANONYMOUS = "ANONYMOUS";
const LOG_LINES_PER_MINUTE = 20;

/** Decides logins on every port, and holds the policy under which callers are authorized. */
export class Guard implements Policy {
  readonly onDenial: (message: string) => void;
  readonly #warn: (message: string) => void;
  readonly #limits: LoginLimits;
  readonly #superUsers: ReadonlySet<string>;
  /** HTTP sends the password with every request, which cannot each cost a key derivation. */
  readonly #provenPasswords = new WeakMap<UserState, Uint8Array>();
  readonly #pepper: Uint8Array;

  constructor(
    private readonly host: Host,
    private readonly config: BrokerConfig,
    /** Undefined until the node has a cluster. */
    private readonly metadata: () => { readonly image: Image; readonly clusterId: string } | undefined,
  ) {
    this.onDenial = limitLog(host.clock, LOG_LINES_PER_MINUTE, (line) => host.logger.info(line));
    this.#warn = limitLog(host.clock, LOG_LINES_PER_MINUTE, (line) => host.logger.warn(line));
    this.#limits = new LoginLimits(host.clock);
    this.#superUsers = new Set([`User:${ADMIN}`, ...config.settings["super.users"] ?? []]);
    this.#pepper = host.random.bytes(32);
  }

  /** What a client must speak. A listener that does not name its protocol can come to demand a login. */
  protocolOf(listener: ListenerConfig): SecurityProtocol {
    return `${this.demandsLogin(listener) ? "SASL_" as const : ""}${listener.tls ? "SSL" : "PLAINTEXT"}`;
  }

  /** A cluster that has had an admin password stays closed when the variable is forgotten. */
  demandsLogin({ protocol, isProtocolImplied }: ListenerConfig): boolean {
    return protocol.startsWith("SASL_") ||
      (isProtocolImplied && this.#image.hasAdmin && !this.config.settings["allow.anonymous"]);
  }

  /** Whether ACLs are enforced, and HTTP demands a login. */
  get isOn(): boolean {
    return this.config.demandsAuthentication || this.config.listeners.some((listener) => this.demandsLogin(listener));
  }

  get acls(): readonly Acl[] {
    return this.#image.acls;
  }

  get allowsUncovered(): boolean {
    return this.config.settings["allow.everyone.if.no.acl.found"];
  }

  isUnrestricted(principal: string): boolean {
    return !this.isOn || this.#superUsers.has(principal);
  }

  /** `who` is a plain name for a principal that is not one of the cluster's users. */
  accessOf(who: UserState | string, host: string): Access {
    if (typeof who === "string") return new Access(this, `User:${who}`, host);
    return new Access(this, `User:${who.name}`, host, () => this.isCurrent(who));
  }

  /** False once the user has been removed, even if another has taken the name. */
  isCurrent({ name, id }: UserState): boolean {
    return this.#image.users.get(name)?.id === id;
  }

  /** An unknown user gets a verifier that no password fits, so that a client cannot tell which names exist. */
  verifierOf(name: string, mechanism: ScramMechanism): Verifier {
    const { users } = this.#image;
    // Every node must derive the same salt, from a value that clients do not know. They do know the cluster's id.
    const key = users.get(ADMIN)?.id ?? this.metadata()!.clusterId;
    return users.get(name)?.verifiers[mechanism] ?? {
      salt: sign(mechanism, key, name).subarray(0, SALT_BYTES).toBase64(),
      iterations: MIN_ITERATIONS,
      storedKey: "",
      serverKey: "",
    };
  }

  /** Decides a login by `isProved`, which is called only if the address may still try. Throws a `KafkaError`. */
  logIn(name: string, host: string, isProved: (user: UserState | undefined) => boolean): UserState {
    const user = this.#image.users.get(name);
    const attempt = { host, user: name, credential: credentialOf(user) };
    if (!this.#limits.admits(attempt)) {
      throw new KafkaError(
        ErrorCode.SaslAuthenticationFailed,
        "Too many logins from this address have failed; try again in a minute",
      );
    }
    if (isProved(user) && user) {
      this.#limits.succeeded(attempt);
      return user;
    }
    this.#limits.failed(attempt);
    // A name that nobody has may be a password that was typed in the wrong place.
    this.#warn(
      `A login from ${host} failed: ${user ? `wrong password or mechanism for ${quote(name)}` : "no such user"}`,
    );
    throw new KafkaError(ErrorCode.SaslAuthenticationFailed, "The user name or the password is wrong");
  }

  logInWithPassword(name: string, password: string, host: string): UserState {
    return this.logIn(name, host, (user) => {
      const token = this.#tokenOf(password);
      const proven = user && this.#provenPasswords.get(user);
      if (proven && isSameSecret(proven, token)) return true;
      const held = scramMechanisms().filter((mechanism) => user?.verifiers[mechanism]);
      const isRight = (held.length > 0 ? held : scramMechanisms())
        .some((mechanism) => isPasswordOf(mechanism, this.verifierOf(name, mechanism), password));
      if (isRight) this.#provenPasswords.set(user!, token);
      return isRight;
    });
  }

  /**
   * For an HTTP request. One that streams has no way to log in again, so past `connections.max.reauth.ms` it goes on
   * only while its password is still the user's.
   */
  accessByPassword(name: string, password: string, host: string): Access {
    const user = this.logInWithPassword(name, password, host);
    const lifetimeMs = this.config.settings["connections.max.reauth.ms"];
    if (lifetimeMs === 0) return this.accessOf(user, host);
    const { clock } = this.host;
    const expiresMs = clock.monotonicMs() + lifetimeMs;
    const isValid = () =>
      this.isCurrent(user) &&
      (clock.monotonicMs() <= expiresMs || credentialOf(this.#image.users.get(name)) === credentialOf(user));
    return new Access(this, `User:${name}`, host, isValid);
  }

  /**
   * For a node that does not know its users yet, and has only its own state to show. Any other user's password is not
   * looked at, so that attempt tells a guesser nothing and is no failure.
   */
  logInAsConfiguredAdmin(name: string, password: string, host: string): void {
    const configured = this.config.settings["admin.password"];
    const attempt = { host, user: name, credential: "admin.password" };
    if (configured !== null && name === ADMIN && this.#limits.admits(attempt)) {
      if (isSameSecret(this.#tokenOf(password), this.#tokenOf(configured))) return;
      this.#limits.failed(attempt);
    }
    throw new KafkaError(
      ErrorCode.BrokerNotAvailable,
      `The broker does not know its users yet; until it is ready, only ${ADMIN} with its RIVULET_ADMIN_PASSWORD gets in`,
    );
  }

  nonce(): string {
    return this.host.random.bytes(18).toHex();
  }

  /** A keyed hash of fixed length, which is kept in memory in place of the password. */
  #tokenOf(password: string): Uint8Array {
    return sign("SCRAM-SHA-256", this.#pepper, password);
  }

  get #image(): Image {
    return this.metadata()?.image ?? new Image();
  }
}

/** Changes with the user's password. */
function credentialOf(user: UserState | undefined): string {
  return scramMechanisms().map((mechanism) => user?.verifiers[mechanism]?.storedKey).join();
}

/** ACLs that nothing enforces would look like protection. */
export function requireEnforcement(guard: Guard): void {
  if (guard.isOn) return;
  throw new KafkaError(
    ErrorCode.SecurityDisabled,
    "Authentication is off, so there are no ACLs; set RIVULET_ADMIN_PASSWORD",
  );
}
