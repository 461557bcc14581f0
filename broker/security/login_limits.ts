import type { Clock } from "../../host/mod.ts";

const WINDOW_MS = 60_000;
export const MAX_FAILURES_PER_USER = 10;
export const MAX_FAILURES_PER_ADDRESS = 100;
const MAX_ENTRIES = 10_000;

export interface Attempt {
  readonly host: string;
  readonly user: string;
  /** Identifies the stored credential that the password is checked against, and changes with it. */
  readonly credential: string;
}

/**
 * Slows the guessing of passwords. Failures count against the address that they came from, so that nobody can lock a
 * user out from elsewhere. Clients often share an address, so one that has logged in before is spared the others' failures.
 *
 * Failures against one credential are forgiven once the user has another. They told a guesser nothing about the new
 * one, and may have been the right password, sent before this node knew of it.
 */
export class LoginLimits {
  /** By address, and by address and user. */
  readonly #failures = new Map<string, { count: number; untilMs: number; credential: string }>();
  readonly #familiar = new Map<string, true>();

  constructor(private readonly clock: Clock) {}

  /** Ask before each attempt is checked. */
  admits(attempt: Attempt): boolean {
    this.#forgiveOutdated(attempt);
    const pair = pairOf(attempt);
    return this.#count(pair) < MAX_FAILURES_PER_USER &&
      (this.#count(attempt.host) < MAX_FAILURES_PER_ADDRESS || this.#familiar.has(pair));
  }

  failed(attempt: Attempt): void {
    for (const key of [attempt.host, pairOf(attempt)]) {
      const count = this.#count(key);
      const untilMs = count > 0 ? this.#failures.get(key)!.untilMs : this.clock.monotonicMs() + WINDOW_MS;
      remember(this.#failures, key, { count: count + 1, untilMs, credential: attempt.credential });
    }
  }

  succeeded(attempt: Attempt): void {
    remember(this.#familiar, pairOf(attempt), true);
  }

  #forgiveOutdated(attempt: Attempt): void {
    const pair = pairOf(attempt);
    const ofUser = this.#failures.get(pair);
    if (!ofUser || ofUser.credential === attempt.credential) return;
    const ofAddress = this.#failures.get(attempt.host);
    if (ofAddress) ofAddress.count = Math.max(0, ofAddress.count - this.#count(pair));
    this.#failures.delete(pair);
  }

  #count(key: string): number {
    const { count = 0, untilMs = 0 } = this.#failures.get(key) ?? {};
    return this.clock.monotonicMs() < untilMs ? count : 0;
  }
}

function pairOf({ host, user }: Attempt): string {
  return `${host} ${user.slice(0, 256)}`;
}

function remember<Value>(entries: Map<string, Value>, key: string, value: Value): void {
  entries.delete(key);
  entries.set(key, value);
  if (entries.size > MAX_ENTRIES) entries.delete(entries.keys().next().value!);
}
